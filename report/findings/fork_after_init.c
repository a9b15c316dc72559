// A child that is forked after CUDA has started cannot use it.
#include <stdlib.h>

#include "report/findings/findings.h"

// The child has no GPU of its own, so it is told with its parent's first.
static row_id first_gpu_of(const struct catalog *catalog, int pid, const char *host)
{
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++) {
        const struct process *process = &catalog->processes[catalog->gpus[gpu].process];
        if (process->pid == pid && process->host == host)
            return gpu;
    }
    return 0;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct catalog *catalog = context->catalog;
    row_id child = 0;
    uint64_t children = 0;
    for (row_id process = 1; context->report->has_forks && process < arrlen(catalog->processes); process++) {
        const char *parent = catalog_fact(catalog, process, FACT_PROCESS, FACT_FORKED);
        if (parent && first_gpu_of(catalog, (int)strtol(parent, NULL, 10),
                                   catalog->processes[process].host) == context->gpu->gpu) {
            child = child ? child : process;
            children++;
        }
    }
    if (!child)
        return true;
    const struct site *use = NULL, *start = NULL;
    FOR_EACH (site, context->report->tree->gpus[0].sites)
        use = !use && (*site)->process == child ? *site : use;
    FOR_EACH (site, context->gpu->sites)
        start = !start && (*site)->kind == KIND_CONTEXT ? *site : start;
    struct finding *finding =
        finding_add(context, SEVERITY_ERROR, use, 0,
                    "a child that was forked after CUDA had started tried to use it%s, which always fails",
                    use ? site_suffix(catalog, use).text : "");
    FINDING_SAY(finding->evidence,
                "Its parent had started CUDA%s. This happened in %s child%s, the first being process %d.",
                start ? site_suffix(catalog, start).text : "", count_text(children).text,
                children > 1 ? "ren" : "", catalog->processes[child].pid);
    bool python = (use && use->stack) || (start && start->stack);
    FINDING_SAY(
        finding->fixes, "%s",
        python
            ? "start children by spawn: multiprocessing.get_context(\"spawn\") with a top-level function as the target, or for a DataLoader multiprocessing_context=\"spawn\""
            : "start children by fork and exec, as posix_spawn does");
    FINDING_SAY(finding->fixes, "fork before the parent's first use of CUDA");
    return true;
}

const struct finding_kind fork_after_init_finding = {"fork-after-init", .detect = detect};
