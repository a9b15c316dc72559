// Chooses the failure to reproduce, or says why there is none.
#include <cuda.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/reproducer/parts.h"
#include "trace/follow/failures.h"
#include "trace/model/failures.h"
#include "trace/model/fatal.h"

// The first of each sort that nothing overcame.
struct failures {
    const struct catalog *catalog;
    struct shortage shortage;
    struct event fault, other;
    bool unanswered; // a pool was asked for its largest free block, and threw
};

static bool same_thread(const struct site *a, const struct site *b)
{
    return a && b && a->process == b->process && a->thread == b->thread;
}

static bool is_shortage(const struct catalog *catalog, const struct event *event)
{
    // Only its driver calls show that an opaque pool ran out.
    bool of_pool = site_requests(catalog, event->site) || catalog->pools[event->site->pool].opaque;
    return event_is_outside_oom(catalog, event) ||
           (event_out_of_memory(event) && of_pool && event->site->gpu);
}

static bool note_failure(void *context, const struct event *event)
{
    struct failures *failures = context;
    struct shortage *shortage = &failures->shortage;
    if ((event->type == EVENT_QUERY || event->type == EVENT_ANSWER) &&
        text_equal(event->text, QUERY_LARGEST_BLOCK))
        failures->unanswered = event->type == EVENT_QUERY;
    if (event->recovered || (event->type != EVENT_FAILURE && event->type != EVENT_LIBRARY_FAILURE))
        return true;
    if (event_is_fatal(event)) {
        failures->fault = *event;
        return false;
    }
    if (!shortage->cause.site && is_shortage(failures->catalog, event))
        shortage->cause = *event;
    else if (!shortage->cause.site && event_out_of_memory(event) && event->site->pool)
        shortage->beneath = *event;
    else if (!failures->other.site)
        failures->other = *event;
    if (event->type == EVENT_LIBRARY_FAILURE && !shortage->report.site &&
        same_thread(shortage->cause.site, event->site) && event->site->entry == shortage->cause.site->entry)
        shortage->report = *event;
    return true;
}

struct access_search {
    struct access_tracker *tracker;
    const struct event *fault;
    struct access worst;
    int worst_weight;
    bool recorded, unordered;
};

// Next to a fault, even a value that may be no pointer is the likeliest cause.
static int weight(const struct access *access, const struct event *fault)
{
    if (access->state == ACCESS_FINE || access->state == ACCESS_UNORDERED)
        return 0;
    bool explains = fault->status == CUDA_ERROR_ILLEGAL_ADDRESS && access->state != ACCESS_CACHED &&
                    access->site->gpu == fault->site->gpu && access->event < fault->number;
    return 2 * explains + access->sure;
}

static bool weigh_accesses(void *context, const struct event *event)
{
    struct access_search *search = context;
    const struct access *accesses = access_tracker_follow(search->tracker, event);
    FOR_EACH (access, accesses) {
        search->unordered |= access->state == ACCESS_UNORDERED;
        if (weight(access, search->fault) > search->worst_weight) {
            search->worst = *access;
            search->worst_weight = weight(access, search->fault);
        }
    }
    return true;
}

static bool find_access(struct trace *trace, struct access_search *search, struct error *error)
{
    struct gpu_failures *by_gpu;
    bool ok = gpu_failures_find(trace, &by_gpu, error);
    for (row_id gpu = 1; ok && gpu < arrlen(trace_catalog(trace)->gpus); gpu++) {
        if (!by_gpu[gpu].accesses)
            continue;
        search->recorded = true;
        search->tracker = access_tracker_create();
        ok = trace_scan(trace, gpu, weigh_accesses, search, error);
        access_tracker_free(search->tracker);
    }
    free(by_gpu);
    return ok;
}

static bool refuse(const struct failures *failures, const struct access_search *search, struct error *error)
{
    const struct event *fault = &failures->fault, *other = &failures->other;
    if (search->unordered)
        return FAIL(error, "it has a race between two streams, which fails only by chance of timing");
    if (fault->status == CUDA_ERROR_ILLEGAL_ADDRESS && !search->recorded)
        return FAIL(error, "it does not show the pointers that kernels were given; if a stale one caused the "
                           "illegal address, 'gpumem record --access' will show it");
    if (status_is_external(fault->status))
        return FAIL(error, "%s came from outside the program", fault->text ? fault->text : "its fault");
    if (fault->site)
        return FAIL(error, "%s came from a kernel's own code, which a trace does not hold",
                    fault->text ? fault->text : "its fault");
    if (failures->unanswered)
        return FAIL(error, "no driver call failed: the framework's allocator lacks a method");
    if (other->site && event_out_of_memory(other))
        return FAIL(error, "it was the host's memory that ran out, and not the GPU's");
    if (other->site)
        return FAIL(error,
                    "%s failed for another reason than memory, and a trace does not hold its arguments",
                    other->site->call ? other->site->call : "a call");
    return FAIL(error, "nothing in it failed, or the program recovered from all that did");
}

bool reproducer_write(struct trace *trace, FILE *out, struct error *error)
{
    struct failures failures = {.catalog = trace_catalog(trace)};
    struct access_search search = {.fault = &failures.fault};
    if (!trace_scan_events(trace, 0, note_failure, &failures, error) || !find_access(trace, &search, error))
        return false;
    // An access that explains a fault comes first, and one that passed in silence last.
    if (search.worst_weight > (failures.shortage.cause.site ? 1 : 0)) {
        stale_write(failures.catalog, &search.worst, out);
        return true;
    }
    bool written = failures.shortage.cause.site ? shortage_write(trace, &failures.shortage, out, error)
                                                : refuse(&failures, &search, error);
    return written || FAIL_WITHIN(error, "no reproducer can be made from %s", trace_path(trace));
}
