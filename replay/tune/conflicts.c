#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/frameworks.h"

static bool ran_code_in(const struct workload *job, const char *path)
{
    FOR_EACH (frame, job->catalog->frames)
        if (text_has(frame->file, path) || text_has(frame->module, path))
            return true;
    return false;
}

static bool called_library(const struct workload *job, const char *name)
{
    FOR_EACH (site, job->catalog->sites)
        if (site->process == job->process && text_equal(site->library, name))
            return true;
    return false;
}

static bool has_facts(const struct workload *job)
{
    FOR_EACH (fact, job->catalog->facts)
        if (fact->process == job->process)
            return true;
    return false;
}

static bool is_on(const char *value)
{
    return text_starts_any(value, (const char *[]){"1", "y", "Y", "t", "T", NULL});
}

static enum likelihood nccl_hook(const struct workload *job)
{
    if (is_on(workload_variable(job, "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK")) ||
        is_on(workload_variable(job, "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK")))
        return CONFLICT_CERTAIN;
    // PyTorch loads NCCL whether or not it is used, so only a call counts.
    if (called_library(job, "NCCL") || ran_code_in(job, "torch/distributed/"))
        return CONFLICT_POSSIBLE;
    return has_facts(job) ? CONFLICT_ABSENT : CONFLICT_UNKNOWN;
}

static enum likelihood vllm_sleep(const struct workload *job)
{
    if (text_has(job->catalog->processes[job->process].command, "--enable-sleep-mode") ||
        ran_code_in(job, "vllm/device_allocator/"))
        return CONFLICT_CERTAIN;
    if (catalog_fact(job->catalog, job->process, FACT_PACKAGE, "vllm") || ran_code_in(job, "/vllm/"))
        return CONFLICT_POSSIBLE;
    return has_facts(job) ? CONFLICT_ABSENT : CONFLICT_UNKNOWN;
}

const struct conflict conflicts[] = {
    {"NCCL's allocator hook", "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", nccl_hook},
    {"vLLM's sleep mode", "enable_sleep_mode", vllm_sleep},
    {0},
};

// Both features need the native allocator's ordinary segments.
bool conflicts_concern(const struct workload *job, const char *strategy)
{
    return text_equal(job->framework, POOL_PYTORCH) &&
           (text_equal(strategy, "expandable") || text_equal(strategy, "async"));
}
