#include <string.h>

#include "lib/array.h"
#include "lib/containers.h"
#include "lib/text.h"
#include "report/remedies/rmm.h"
#include "trace/model/settings_text.h"

#define USE_RMM                                                                                              \
    "\nfrom rmm.allocators.torch import rmm_torch_allocator"                                                 \
    "\ntorch.cuda.memory.change_current_allocator(rmm_torch_allocator)"

// It has two names, and the one that the process already sets is the one to change.
static const char *variable(const struct catalog *catalog, row_id process)
{
    static const char newer[] = "PYTORCH_ALLOC_CONF", older[] = "PYTORCH_CUDA_ALLOC_CONF";
    return catalog_fact(catalog, process, FACT_ENVIRONMENT, newer) &&
                   !catalog_fact(catalog, process, FACT_ENVIRONMENT, older)
               ? newer
               : older;
}

// They end up in a shell, so only plain words pass.
static bool is_plain(const char *text)
{
    return text &&
           !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:.,+-[]")];
}

// All of the user's settings but those that `tune` chooses among.
static void keep_other_settings(char *settings, const char *recorded)
{
    static const char *const tuned[] = {"backend",
                                        "expandable_segments",
                                        "garbage_collection_threshold",
                                        "large_segment_size_mb",
                                        "max_non_split_rounding_mb",
                                        "max_split_size_mb",
                                        "roundup_power2_divisions"};
    struct settings_text own = settings_text_split(recorded);
    FOR_EACH (item, own.items)
        if (text_index(item->key, tuned, COUNT_OF(tuned)) == COUNT_OF(tuned) && is_plain(item->key) &&
            is_plain(item->value) &&
            strlen(settings) + strlen(item->key) + strlen(item->value) < WAY_LINES_SIZE / 2)
            text_append(settings, WAY_LINES_SIZE, "%s%s:%s", *settings ? "," : "", item->key, item->value);
    settings_text_free(&own);
}

static void write_settings(char *lines, const struct workload *workload, const struct candidate *candidate,
                           uint64_t capacity)
{
    const char *name = variable(workload->catalog, workload->process);
    const char *recorded = workload->catalog->pools[workload->pool].settings;
    char settings[WAY_LINES_SIZE] = "";
    text_append(settings, sizeof settings, "%s",
                candidate_is_modelled(candidate) ? "backend:cudaMallocAsync" : candidate->config);
    keep_other_settings(settings, recorded ? recorded : workload_variable(workload, name));
    text_append(lines, WAY_LINES_SIZE, *settings ? "export %s=%s" : "unset %s", name,
                text_shell_word(settings).text);
    if (workload->pluggable)
        text_append(lines, WAY_LINES_SIZE,
                    "\n# and remove the call of torch.cuda.memory.change_current_allocator");
}

static char *settings_line(const struct catalog *catalog, row_id pool, const char *settings)
{
    return heap_format("export %s=%s", variable(catalog, catalog->gpus[catalog->pools[pool].gpu].process),
                       text_shell_word(settings).text);
}

static struct line_text cap(const struct gpu *gpu, bool python, uint64_t limit, uint64_t capacity)
{
    struct line_text line = {""};
    double fraction = (double)limit / (double)capacity - 0.00005; // so that it is rounded down
    if (python)
        text_append(line.text, sizeof line.text, "torch.cuda.set_per_process_memory_fraction(%.4f)",
                    fraction);
    else
        text_append(line.text, sizeof line.text,
                    "c10::cuda::CUDACachingAllocator::setMemoryFraction(%.4f, %d);", fraction, gpu->ordinal);
    return line;
}

static const char *const against_fragmentation[] = {
    EXPANDABLE_SETTING,     "max_split_size_mb:512",      "max_split_size_mb:128",
    "max_split_size_mb:32", "roundup_power2_divisions:4", NULL,
};

const struct remedies pytorch_remedies = {
    .ways = {{"caching", .write = write_settings},
             {"expandable", .write = write_settings},
             {"async", .write = write_settings},
             {"rmm-pool", USE_RMM, rmm_write_pool},
             {"rmm-arena", USE_RMM, rmm_write_pool},
             {"direct", "export PYTORCH_NO_CUDA_MEMORY_CACHING=1"}},
    .release = "torch.cuda.empty_cache()",
    .native_release = "c10::cuda::CUDACachingAllocator::emptyCache();",
    .over_driver = {"/libc10_cuda.", "torch.cuda.empty_cache()"},
    .cap = cap,
    .to_host = "a .detach().cpu()",
    .copy = "a .clone()",
    .new_stream = "torch.cuda.Stream()",
    .other_stream =
        "call tensor.record_stream(stream) with that other stream, or wait for the stream before the tensor is freed",
    .against_fragmentation = against_fragmentation,
    .paging = EXPANDABLE_SETTING,
    .settings_line = settings_line,
};
