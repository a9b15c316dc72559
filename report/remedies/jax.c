#include <inttypes.h>
#include <string.h>

#include "lib/text.h"
#include "report/remedies/remedies.h"

// It has two names, and the one that the process already sets is the one to change.
static const char *fraction_variable(const struct catalog *catalog, row_id process)
{
    static const char newer[] = "XLA_CLIENT_MEM_FRACTION";
    return catalog_fact(catalog, process, FACT_ENVIRONMENT, newer) ? newer : "XLA_PYTHON_CLIENT_MEM_FRACTION";
}

static void write_pool(char *lines, const struct workload *workload, const struct candidate *candidate,
                       uint64_t capacity)
{
    const char *name = fraction_variable(workload->catalog, workload->process);
    const char *fraction = strstr(candidate->config, "mem_fraction:");
    text_append(lines, WAY_LINES_SIZE, "export XLA_PYTHON_CLIENT_PREALLOCATE=%s %s=",
                text_has(candidate->config, "preallocate:false") ? "false" : "true", name);
    if (candidate->size)
        text_append(lines, WAY_LINES_SIZE, "%.4f", (double)candidate->size / (double)capacity + 0.00005);
    else
        text_append(lines, WAY_LINES_SIZE, "%s", fraction ? strchr(fraction, ':') + 1 : "0.75");
}

static struct sizing size_pool(const struct catalog *catalog, row_id pool, uint64_t size)
{
    const struct gpu *gpu = &catalog->gpus[catalog->pools[pool].gpu];
    struct sizing sizing = {"JAX's pool"};
    struct remedy *remedy = &sizing.remedy;
    text_append(remedy->config.text, sizeof remedy->config.text, "memory_limit:%" PRIu64 "MiB", size / MIB);
    text_append(remedy->line.text, sizeof remedy->line.text, "export %s=%.4f",
                fraction_variable(catalog, gpu->process), (double)size / (double)MAX(gpu->total_bytes, 1));
    return sizing;
}

static const struct remedy growing = {{"preallocate:false"}, {"export XLA_PYTHON_CLIENT_PREALLOCATE=false"}};

const struct remedies jax_remedies = {
    .ways = {{"bfc", .write = write_pool},
             {"async", "export XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async XLA_PYTHON_CLIENT_PREALLOCATE=false"},
             {"direct", "export XLA_PYTHON_CLIENT_ALLOCATOR=platform"}},
    .size = size_pool,
    .growing = &growing,
};
