#include "trace/follow/failures.h"

#include "lib/array.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/failures.h"

enum failure_sort failure_sort_of(const struct catalog *catalog, const struct event *event)
{
    if (event->type != EVENT_FAILURE && event->type != EVENT_LIBRARY_FAILURE)
        return FAILURE_SORTS;
    return event_is_fatal(event)                  ? FAILED_KERNEL
           : event_is_outside_oom(catalog, event) ? FAILED_CALL
           : event_is_request_oom(catalog, event) ? FAILED_REQUEST
                                                  : FAILURE_SORTS;
}

static bool follow(void *state, const struct event *event)
{
    const struct trace_failures *failures = state;
    struct gpu_failures *gpu = &failures->gpus[event->site->gpu];
    enum failure_sort sort = failure_sort_of(failures->catalog, event);
    gpu->accesses |= event->type == EVENT_ACCESS || event->type == EVENT_CAPTURE;
    if (sort == FAILURE_SORTS)
        return true;
    gpu->starved |= sort == FAILED_CALL;
    if (sort == FAILED_KERNEL && !gpu->fault) {
        gpu->fault = event->status;
        gpu->fault_name = event->text;
    }
    gpu->failed_us = MIN(gpu->failed_us, event->time_us);
    if (gpu->counts[sort] < COUNT_OF(gpu->firsts[sort]))
        gpu->firsts[sort][gpu->counts[sort]] = event->number;
    gpu->counts[sort]++;
    return true;
}

struct follower failures_start(struct trace_failures *failures, const struct catalog *catalog)
{
    *failures = (struct trace_failures){catalog, heap_zeroed(arrlenu(catalog->gpus), sizeof *failures->gpus)};
    for (size_t i = 0; i < arrlenu(catalog->gpus); i++)
        failures->gpus[i].failed_us = INT64_MAX;
    return (struct follower){follow, failures};
}

void failures_mark(const struct trace_failures *failures, struct marks *marks)
{
    for (const struct gpu_failures *gpu = failures->gpus;
         gpu < failures->gpus + arrlen(failures->catalog->gpus); gpu++)
        for (enum failure_sort sort = 0; sort < FAILURE_SORTS; sort++)
            for (size_t i = 0; i < MIN(gpu->counts[sort], COUNT_OF(gpu->firsts[sort])); i++)
                arrput(marks->moments, gpu->firsts[sort][i]);
}

bool gpu_failures_find(struct trace *trace, struct gpu_failures **gpus, struct error *error)
{
    struct trace_failures failures;
    failures_start(&failures, trace_catalog(trace));
    bool ok = trace_scan_events(trace, 0, follow, &failures, error);
    if (!ok)
        free(failures.gpus);
    *gpus = ok ? failures.gpus : NULL;
    return ok;
}
