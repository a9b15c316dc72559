#include "replay/tune/conflicts.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/frameworks.h"

static bool ran_code_in(const struct workload *workload, const char *path)
{
    FOR_EACH (frame, workload->catalog->frames)
        if (text_has(frame->file, path) || text_has(frame->module, path))
            return true;
    return false;
}

static bool called_library(const struct workload *workload, const char *name)
{
    FOR_EACH (site, workload->catalog->sites)
        if (site->process == workload->process && text_equal(site->library, name))
            return true;
    return false;
}

static bool has_facts(const struct workload *workload)
{
    return catalog_facts_of(workload->catalog, workload->process);
}

static bool is_on(const char *value)
{
    return text_starts_any(value, (const char *[]){"1", "y", "Y", "t", "T", NULL});
}

static enum likelihood nccl_hook(const struct workload *workload)
{
    if (is_on(workload_variable(workload, "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK")) ||
        is_on(workload_variable(workload, "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK")))
        return CONFLICT_CERTAIN;
    // PyTorch loads NCCL whether or not it is used, so only a call counts.
    if (called_library(workload, "NCCL") || ran_code_in(workload, "torch/distributed/"))
        return CONFLICT_POSSIBLE;
    return has_facts(workload) ? CONFLICT_ABSENT : CONFLICT_UNKNOWN;
}

static enum likelihood vllm_sleep(const struct workload *workload)
{
    if (text_has(workload->catalog->processes[workload->process].command, "--enable-sleep-mode") ||
        ran_code_in(workload, "vllm/device_allocator/"))
        return CONFLICT_CERTAIN;
    if (catalog_fact(workload->catalog, workload->process, FACT_PACKAGE, "vllm") ||
        ran_code_in(workload, "/vllm/"))
        return CONFLICT_POSSIBLE;
    return has_facts(workload) ? CONFLICT_ABSENT : CONFLICT_UNKNOWN;
}

const struct conflict conflicts[] = {
    {"NCCL's allocator hook", "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", nccl_hook},
    {"vLLM's sleep mode", "enable_sleep_mode", vllm_sleep},
    {0},
};

// Both features need the native allocator's ordinary segments.
bool conflicts_concern(const struct workload *workload, const char *strategy)
{
    const struct tuning_option *option = tuning_option(workload->framework, strategy);
    return option && option->has_conflicts;
}
