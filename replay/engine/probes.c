// Repeats recorded accesses at the replayed addresses of their allocations. It is the strategy that decides
// whether a stale one faults.
#include <stdio.h>

#include "lib/containers.h"
#include "replay/engine/state.h"

void probes_note_grant(struct engine *engine, struct gpumem_grant grant)
{
    if (!engine->tracker)
        return;
    arrput(engine->placed,
           ((struct placed){grant.address, device_real_address(&engine->device, grant.address)}));
    access_tracker_tag(engine->tracker, arrlenu(engine->placed));
}

static bool fault(struct engine *engine, const struct event *event, const struct access *access)
{
    const struct site *sites = engine->catalog->sites;
    struct run_result *result = engine->result;
    struct event touching = *event;
    touching.size = access->allocation.size;
    touching.status = 0;
    engine_end(engine, OUTCOME_ILLEGAL_ADDRESS, &touching);
    result->failure.status = engine->device.fault;
    result->failure.real_call = engine->device.backend->real;
    result->failure.parameter = access->parameter;
    result->failure.allocated_at = (row_id)(access->allocation.site - sites);
    result->failure.freed_at = access->free_site ? (row_id)(access->free_site - sites) : 0;
    snprintf(result->failure.kernel, sizeof result->failure.kernel, "%s",
             access->kernel ? access->kernel : "");
    return false;
}

bool probes_follow(struct engine *engine, const struct event *event)
{
    const struct access *accesses = engine->tracker ? access_tracker_follow(engine->tracker, event) : NULL;
    FOR_EACH (access, accesses) {
        // What is not sure may be no pointer at all, and a graph's private memory is the pool's own affair.
        bool unused = access->state == ACCESS_FINE && access->allocation.site->private_pool;
        if (!access->tag || !access->sure || unused)
            continue;
        const struct placed *placed = &engine->placed[access->tag - 1];
        uint64_t offset =
            access->state == ACCESS_FINE ? MIN(access->offset, access->allocation.size - 1) : access->offset;
        if (!device_touch(&engine->device, placed->address + offset, placed->real + offset))
            return engine->device.broken ? false : fault(engine, event, access);
        engine->result->silent_accesses += access->state != ACCESS_FINE && access->state != ACCESS_UNORDERED;
    }
    return true;
}
