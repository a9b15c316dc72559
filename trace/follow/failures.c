#include "trace/follow/failures.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/failures.h"

struct pass {
    const struct catalog *catalog;
    struct gpu_failures *failures;
};

static bool note(void *context, const struct event *event)
{
    const struct pass *pass = context;
    struct gpu_failures *found = &pass->failures[event->site->gpu];
    bool starves = event_is_outside_oom(pass->catalog, event), fatal = event_is_fatal(event);
    found->starved |= starves;
    found->accesses |= event->type == EVENT_ACCESS || event->type == EVENT_CAPTURE;
    if (fatal && !found->fault) {
        found->fault = event->status;
        found->fault_name = event->text;
    }
    if (starves || fatal || event_is_request_oom(pass->catalog, event))
        found->failed_us = MIN(found->failed_us, event->time_us);
    return true;
}

bool gpu_failures_find(struct trace *trace, struct gpu_failures **failures, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct pass pass = {catalog, heap_zeroed(arrlenu(catalog->gpus), sizeof **failures)};
    for (size_t i = 0; i < arrlenu(catalog->gpus); i++)
        pass.failures[i].failed_us = INT64_MAX;
    bool ok = trace_scan_events(trace, 0, note, &pass, error);
    if (!ok)
        free(pass.failures);
    *failures = ok ? pass.failures : NULL;
    return ok;
}
