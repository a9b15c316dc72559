// Another process holds part of the GPU.
#include "report/findings/verdict.h"

// Below this share of the GPU, a neighbour is only the last straw.
#define CROWDING 10

static bool would_have_fitted(const struct gpu_report *gpu, const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    if (!failure->attempt || failure->attempt->survived)
        return false;
    uint64_t need = outside_oom_need(cause), others = failure->moment.ledger.others_bytes;
    const struct projection *projection = &gpu->projection;
    bool carried =
        failure != &gpu->failed_request || projection->need + projection->added <= projection->room + others;
    return others && cause->free_bytes < need + 32 * MIB && cause->free_bytes + others >= need && carried;
}

static const struct moment *largest_neighbour(const struct failure *failure)
{
    const struct moment *largest = NULL;
    FOR_EACH (neighbour, failure->neighbours) {
        uint64_t bytes = neighbour->ledger.process_bytes, others = failure->moment.ledger.others_bytes;
        if (!neighbour->ledger.shared && bytes <= others + 64 * MIB && bytes >= others / 10 &&
            (!largest || bytes > largest->ledger.process_bytes))
            largest = neighbour;
    }
    return largest;
}

static void say_idle_pool(const struct catalog *catalog, const struct moment *neighbour, uint64_t need,
                          struct finding *finding)
{
    FOR_EACH (account, neighbour->ledger.accounts) {
        const struct pool_state *state = account->pool ? moment_pool(neighbour, account->pool) : NULL;
        if (!state || !account->largest.site ||
            state->releasable + state->stuck < MAX(need, state->level.reserved / 4))
            continue;
        char *summary = heap_format("%s; %s of that was idle in %s", finding->summary,
                                    size_text(state->releasable + state->stuck).text,
                                    pool_title(&catalog->pools[state->pool]));
        free(finding->summary);
        finding->summary = summary;
        say_pool_state(catalog, state, finding);
        remedies_for(TROUBLE_IDLE_NEIGHBOUR, catalog, account->largest.site, &finding->fixes);
        return;
    }
}

static struct finding *describe_harm(struct finding_context *context, const struct failure *failure)
{
    const struct catalog *catalog = context->catalog;
    const struct gpu *gpu = &catalog->gpus[context->gpu->gpu];
    const struct site *site = failure_site(failure);
    const struct moment *neighbour = largest_neighbour(failure);
    uint64_t others = failure->moment.ledger.others_bytes;
    bool cause = context_is_open(context, failure) && others >= gpu->total_bytes / CROWDING &&
                 others > verdict_grown_bytes(context);
    struct finding *finding = finding_add(
        context, cause ? SEVERITY_ERROR : SEVERITY_WARNING, site, others,
        "%s%s held %s of GPU %d, without which %s at %s would have fitted", cause ? "out of memory: " : "",
        neighbour && neighbour->ledger.process_bytes >= others - others / 10 ? "another process of this job"
                                                                             : "other processes",
        size_text(others).text, gpu->ordinal, site_action(site), site_text(catalog, site).text);
    if (cause)
        context_close(context, failure, finding);
    if (neighbour) {
        const struct process *process = &catalog->processes[catalog->gpus[neighbour->gpu].process];
        FINDING_SAY(finding->evidence, "Process %d%s held %s%s%.200s", process->pid,
                    process->pid == catalog->processes[gpu->process].parent_pid ? ", this one's parent," : "",
                    size_text(neighbour->ledger.process_bytes).text, process->command ? ": " : ".",
                    process->command ? process->command : "");
        say_idle_pool(catalog, neighbour, failure->cause.size, finding);
        FINDING_SAY(finding->fixes, "give each process a GPU of its own, with CUDA_VISIBLE_DEVICES");
    }
    return finding;
}

// With no context, nothing can be measured. But a process that holds nothing has not filled the GPU itself.
static bool found_it_full(const struct finding_context *context, const struct failure *failure)
{
    return context_is_open(context, failure) && !context->gpu->ledger.checks &&
           text_has(failure->cause.site->call, "Ctx");
}

static struct finding *describe_full_gpu(struct finding_context *context, const struct failure *failure)
{
    const struct site *site = failure_site(failure);
    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, site, 0,
        "out of memory: other processes fill GPU %d, so this one could not start on it: %s failed%s",
        context->catalog->gpus[context->gpu->gpu].ordinal, site_action(site),
        site_suffix(context->catalog, site).text);
    FINDING_SAY(finding->evidence, "This process held nothing yet, and the driver gave %s.",
                failure_status(failure).text);
    // A pool may go on to report that as its own request's failure.
    if (context_is_open(context, &context->gpu->failed_request))
        context_close(context, &context->gpu->failed_request, finding);
    context_close(context, failure, finding);
    return finding;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct gpu_report *gpu = context->gpu;
    struct finding *finding;
    if (would_have_fitted(gpu, &gpu->failed_request))
        finding = describe_harm(context, &gpu->failed_request);
    else if (would_have_fitted(gpu, &gpu->starved_call))
        finding = describe_harm(context, &gpu->starved_call);
    else if (found_it_full(context, &gpu->starved_call))
        finding = describe_full_gpu(context, &gpu->starved_call);
    else if (gpu->ledger.peak_others_bytes)
        finding = finding_add(context, SEVERITY_NOTE, NULL, gpu->ledger.peak_others_bytes,
                              "other processes held up to %s of GPU %d; that is not charged to this one",
                              size_text(gpu->ledger.peak_others_bytes).text,
                              context->catalog->gpus[gpu->gpu].ordinal);
    else
        return true;
    if (!finding->fixes)
        FINDING_SAY(finding->fixes,
                    "see who they are with nvidia-smi, or choose a free GPU with CUDA_VISIBLE_DEVICES");
    return true;
}

const struct finding_kind other_process_finding = {"other-process", .detect = detect};
