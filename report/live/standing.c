#include "report/live/standing.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

enum {
    // A job that is still at work gets this long to complete a step.
    RECOVERY_US = 30000000
};

bool error_stands(const struct report *report, const struct finding *error, int64_t now_us)
{
    row_id id = error->gpu;
    const struct gpu_report *gpu = &report->gpus[id];
    // Nothing mends a fault. And an error that the job went on after is about more than that failure.
    if (report->catalog->run.finished || gpu->attempts.faulted || !attempts_first_fatal(&gpu->attempts))
        return true;
    // A server that has leaked goes on answering some requests, so its latest failure is always a fresh one.
    if (text_equal(error->kind, "leak") && now_us - gpu->attempts.kept->cause.time_us >= STANDING_US)
        return true;
    int64_t moved_us = gpu->stop_us;
    FOR_EACH (pool, report->pools)
        if (report->catalog->pools[pool->pool].gpu == id)
            moved_us = MAX(moved_us, pool->timeline.end_us);
    return now_us - moved_us >= STANDING_US || now_us - gpu->stop_us >= RECOVERY_US;
}
