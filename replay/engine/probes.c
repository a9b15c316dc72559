#include "replay/engine/probes.h"

#include <stdio.h>

#include "lib/containers.h"
#include "trace/follow/accesses.h"

// Where a request was served: as the strategy sees it, and on a real GPU.
struct probe_target {
    uint64_t address, real;
};

void probes_init(struct probes *probes, struct replayed_pool *replayed)
{
    *probes = (struct probes){replayed, replayed->spec->probes ? access_tracker_create() : NULL};
    if (probes->tracker && replayed->device.backend->real)
        device_touch(&replayed->device, 0, 0);
}

void probes_free(struct probes *probes)
{
    if (probes->tracker)
        access_tracker_free(probes->tracker);
    arrfree(probes->targets);
}

void probes_note_grant(struct probes *probes, struct gpumem_grant grant)
{
    arrput(probes->targets,
           ((struct probe_target){grant.address,
                                  device_real_address(&probes->replayed->device, grant.address)}));
    access_tracker_tag(probes->tracker, arrlenu(probes->targets));
}

static bool fault(struct probes *probes, const struct event *event, const struct access *access)
{
    struct replayed_pool *replayed = probes->replayed;
    const struct site *sites = replayed->catalog->sites;
    struct run_result *result = replayed->result;
    struct event touching = *event;
    touching.size = access->allocation.size;
    touching.status = 0;
    replayed_end(replayed, OUTCOME_ILLEGAL_ADDRESS, &touching);
    result->failure.status = replayed->device.fault;
    result->failure.real_call = replayed->device.backend->real;
    result->failure.parameter = access->parameter;
    result->failure.allocated_at = (row_id)(access->allocation.site - sites);
    result->failure.freed_at = access->free_site ? (row_id)(access->free_site - sites) : 0;
    snprintf(result->failure.kernel, sizeof result->failure.kernel, "%s",
             access->kernel ? access->kernel : "");
    return false;
}

bool probes_follow(struct probes *probes, const struct event *event)
{
    struct replayed_pool *replayed = probes->replayed;
    const struct access *accesses = probes->tracker ? access_tracker_follow(probes->tracker, event) : NULL;
    FOR_EACH (access, accesses) {
        // What is not sure may be no pointer at all, and a graph's private memory is the pool's own affair.
        bool unused = access->state == ACCESS_FINE && access->allocation.site->private_pool;
        if (!access->tag || !access->sure || unused)
            continue;
        const struct probe_target *target = &probes->targets[access->tag - 1];
        uint64_t offset =
            access->state == ACCESS_FINE ? MIN(access->offset, access->allocation.size - 1) : access->offset;
        if (!device_touch(&replayed->device, target->address + offset, target->real + offset))
            return replayed->device.broken ? false : fault(probes, event, access);
        replayed->result->silent_accesses +=
            access->state != ACCESS_FINE && access->state != ACCESS_UNORDERED;
    }
    return true;
}
