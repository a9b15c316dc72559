#include "trace/follow/failures.h"

#include "lib/array.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "trace/follow/attempts.h"

static bool follow(void *state, const struct event *event)
{
    const struct trace_failures *failures = state;
    struct gpu_failures *gpu = &failures->gpus[event->site->gpu];
    enum failure_sort sort = failure_sort_of(failures->catalog, event);
    gpu->accesses |= event->type == EVENT_ACCESS || event->type == EVENT_CAPTURE;
    gpu->doubtful |=
        event_out_of_memory(event) && event->recovered && site_requests(failures->catalog, event->site);
    // Once a kernel has faulted, every call fails, whatever a pool makes of that.
    if (sort == FAILURE_SORTS || (gpu->fault && sort != FAILED_KERNEL))
        return true;
    gpu->refused |= sort == FAILED_REQUEST;
    gpu->starved |= sort == FAILED_CALL;
    if (sort == FAILED_KERNEL && !gpu->fault) {
        gpu->fault = event->status;
        gpu->fault_name = event->text;
        gpu->fault_us = event->time_us;
    }
    gpu->failed_us = MIN(gpu->failed_us, event->time_us);
    if (gpu->counts[sort] < COUNT_OF(gpu->firsts[sort]))
        gpu->firsts[sort][gpu->counts[sort]] = event->number;
    gpu->counts[sort]++;
    gpu->lasts[sort] = event->number;
    return true;
}

struct follower failures_start(struct trace_failures *failures, const struct catalog *catalog)
{
    *failures = (struct trace_failures){catalog, heap_zeroed(arrlenu(catalog->gpus), sizeof *failures->gpus)};
    for (size_t i = 0; i < arrlenu(catalog->gpus); i++)
        failures->gpus[i].failed_us = INT64_MAX;
    return (struct follower){follow, failures, .skips = SKIPS_LIVES};
}

void failures_mark(const struct trace_failures *failures, struct marks *marks)
{
    for (const struct gpu_failures *gpu = failures->gpus;
         gpu < failures->gpus + arrlen(failures->catalog->gpus); gpu++) {
        for (enum failure_sort sort = 0; sort < FAILURE_SORTS; sort++) {
            for (size_t i = 0; i < MIN(gpu->counts[sort], COUNT_OF(gpu->firsts[sort])); i++)
                arrput(marks->moments, gpu->firsts[sort][i]);
            arrput(marks->moments, gpu->lasts[sort]);
        }
    }
}

static void discount_survived(struct gpu_failures *gpu, const struct attempts *attempts)
{
    const struct failed_attempt *fatal = attempts_first_fatal(attempts);
    gpu->survived_until = attempts->survived_until;
    gpu->refused = attempts->request && !attempts->request->survived;
    gpu->starved = attempts->call && !attempts->call->survived;
    gpu->failed_us = fatal ? fatal->cause.time_us : gpu->fault ? gpu->fault_us : INT64_MAX;
}

static bool find_survived(struct trace *trace, struct gpu_failures *gpus, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct call_tree *tree = NULL;
    struct followers followers = {0};
    struct search {
        struct loops loops;
        struct attempts attempts;
    } *searches = heap_zeroed(arrlenu(catalog->gpus), sizeof *searches);
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++) {
        if (!gpus[gpu].refused && !gpus[gpu].starved && !gpus[gpu].doubtful)
            continue;
        tree = tree ? tree : call_tree_create(catalog);
        followers_add(&followers, loops_start(&searches[gpu].loops, tree, gpu));
        followers_add(&followers, attempts_start(&searches[gpu].attempts, &searches[gpu].loops));
        followers_add(&followers, (struct follower){attempts_follow_tests, &searches[gpu].attempts,
                                                    .skips = SKIPS_LIVES});
    }
    bool ok = followers_pass(&followers, trace, error);
    for (struct search *search = searches; search < searches + arrlen(catalog->gpus); search++) {
        if (!search->loops.gpu)
            continue;
        loops_finish(&search->loops);
        attempts_finish(&search->attempts);
        discount_survived(&gpus[search->loops.gpu], &search->attempts);
        attempts_free(&search->attempts);
        loops_free(&search->loops);
    }
    free(searches);
    call_tree_free(tree);
    return ok;
}

bool gpu_failures_find(struct trace *trace, struct gpu_failures **gpus, struct error *error)
{
    struct trace_failures failures;
    failures_start(&failures, trace_catalog(trace));
    bool ok =
        trace_scan_events(trace, 0, follow, &failures, error) && find_survived(trace, failures.gpus, error);
    if (!ok)
        free(failures.gpus);
    *gpus = ok ? failures.gpus : NULL;
    return ok;
}
