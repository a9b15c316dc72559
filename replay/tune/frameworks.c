#include "replay/tune/frameworks.h"

#include <inttypes.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/controls.h"

#define RMM_FOR_PYTORCH                                                                                      \
    "\nfrom rmm.allocators.torch import rmm_torch_allocator"                                                 \
    "\ntorch.cuda.memory.change_current_allocator(rmm_torch_allocator)"
#define RMM_FOR_CUPY                                                                                         \
    "\nfrom rmm.allocators.cupy import rmm_cupy_allocator"                                                   \
    "\ncupy.cuda.set_allocator(rmm_cupy_allocator)"

enum {
    LINES_SIZE = 1024
};

typedef void line_writer(char *lines, const struct workload *job, const struct candidate *candidate,
                         uint64_t capacity);

static line_writer write_pytorch, write_rmm, write_jax;

// How a framework gets a strategy: by what a writer gives, and then a fixed line.
// clang-format off
static const struct way {
    const char *framework, *strategy;
    const char *line;
    enum objection objection;
    line_writer *write;
} ways[] = {
    {POOL_PYTORCH, "caching", .write = write_pytorch},
    {POOL_PYTORCH, "expandable", .write = write_pytorch},
    {POOL_PYTORCH, "async", .write = write_pytorch},
    {POOL_PYTORCH, "rmm-pool", RMM_FOR_PYTORCH, OBJECTION_FRAMEWORK, write_rmm},
    {POOL_PYTORCH, "rmm-arena", RMM_FOR_PYTORCH, OBJECTION_FRAMEWORK, write_rmm},
    {POOL_PYTORCH, "direct", "export PYTORCH_NO_CUDA_MEMORY_CACHING=1", OBJECTION_NO_POOL},
    {POOL_CUPY, "cupy"},
    {POOL_CUPY, "async", "cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)"},
    {POOL_CUPY, "rmm-pool", RMM_FOR_CUPY, OBJECTION_FRAMEWORK, write_rmm},
    {POOL_CUPY, "rmm-arena", RMM_FOR_CUPY, OBJECTION_FRAMEWORK, write_rmm},
    {POOL_CUPY, "direct", "cupy.cuda.set_allocator(None)", OBJECTION_NO_POOL},
    {POOL_RMM, "rmm-pool", .write = write_rmm},
    {POOL_RMM, "rmm-arena", .write = write_rmm},
    {POOL_RMM, "async", "rmm.mr.set_current_device_resource(rmm.mr.CudaAsyncMemoryResource(initial_pool_size=0))"},
    {POOL_RMM, "direct", "rmm.reinitialize(pool_allocator=False)", OBJECTION_NO_POOL},
    {POOL_JAX, "bfc", .write = write_jax},
    {POOL_JAX, "async", "export XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async XLA_PYTHON_CLIENT_PREALLOCATE=false"},
    {POOL_JAX, "direct", "export XLA_PYTHON_CLIENT_ALLOCATOR=platform", OBJECTION_NO_POOL},
    {POOL_DRIVER, "async", "cudaMallocAsync(&pointer, size, stream); // and cudaFreeAsync"},
    {POOL_DRIVER, "direct", "cudaMalloc(&pointer, size); // and cudaFree", OBJECTION_NO_POOL},
};
// clang-format on

static const struct way *way_to(const struct workload *job, const char *strategy)
{
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++)
        if (text_equal(way->framework, job->framework) && text_equal(way->strategy, strategy))
            return way;
    return NULL;
}

// Where the trace does not say, it is the oldest release that we record.
static long pytorch_release(const struct workload *job)
{
    const char *version = catalog_fact(job->catalog, job->process, FACT_PACKAGE, "torch");
    char *end;
    long major = version ? strtol(version, &end, 10) : 0;
    return major > 0 && major < 100 && *end == '.' ? 100 * major + MIN(labs(strtol(end + 1, NULL, 10)), 99)
                                                   : 201;
}

enum objection framework_objection(const struct workload *job, const struct recipe *recipe)
{
    const struct way *way = way_to(job, recipe->strategy);
    if (!way || way->objection)
        return way ? way->objection : OBJECTION_FRAMEWORK;
    if (text_equal(recipe->strategy, "async") && control_is_managed(job->catalog, job->pool))
        return OBJECTION_MANAGED;
    if (recipe->pytorch_from > pytorch_release(job))
        return OBJECTION_VERSION;
    if (recipe->fixed_size && job->cut_short)
        return OBJECTION_FIXED_SIZE;
    // A job that ran with it has shown that it can.
    if (conflicts_concern(job, recipe->strategy) &&
        !text_equal(job->catalog->pools[job->pool].strategy, recipe->strategy))
        for (const struct conflict *conflict = conflicts; conflict->with; conflict++)
            if (conflict->likelihood(job) == CONFLICT_CERTAIN)
                return OBJECTION_CONFLICT;
    return OBJECTION_NONE;
}

// The user's settings that the search has no say in. They end up in a shell, so only plain words pass.
static void keep_other_settings(char *settings, const char *recorded)
{
    static const char *const kept[] = {
        "pinned_", "release_lock_on_", "graph_capture_", "throw_on_", "per_process_memory_fraction", NULL};
    for (const char *item = recorded; item; item = strchr(item, ',')) {
        item += strspn(item, ", ");
        size_t length = strspn(item, "abcdefghijklmnopqrstuvwxyzTF0123456789_:.");
        if (text_starts_any(item, kept) && strchr(", ", item[length]) &&
            strlen(settings) + length < LINES_SIZE / 2)
            text_append(settings, LINES_SIZE, "%s%.*s", *settings ? "," : "", (int)length, item);
    }
}

static void write_pytorch(char *lines, const struct workload *job, const struct candidate *candidate,
                          uint64_t capacity)
{
    const char *name = control_pytorch_variable(job->catalog, job->process);
    const char *recorded = job->catalog->pools[job->pool].settings;
    char settings[LINES_SIZE] = "";
    text_append(settings, sizeof settings, "%s",
                candidate_is_modelled(candidate) ? "backend:cudaMallocAsync" : candidate->config);
    keep_other_settings(settings, recorded ? recorded : workload_variable(job, name));
    text_append(lines, LINES_SIZE, *settings ? "export %s=%s" : "unset %s", name, settings);
    if (job->pluggable)
        text_append(lines, LINES_SIZE,
                    "\n# and remove the call of torch.cuda.memory.change_current_allocator");
}

static void write_rmm(char *lines, const struct workload *job, const struct candidate *candidate,
                      uint64_t capacity)
{
    char size[32] = "";
    text_append(size, sizeof size, "%" PRIu64 " * 2**20", candidate->size / MIB);
    struct rmm_choice choice = {.arena = candidate->strategy == &rmm_arena_strategy,
                                .managed = control_is_managed(job->catalog, job->pool),
                                .size = size};
    text_append(lines, LINES_SIZE, "%s", control_rmm(choice).text);
}

static void write_jax(char *lines, const struct workload *job, const struct candidate *candidate,
                      uint64_t capacity)
{
    const char *name = control_jax_fraction_variable(job->catalog, job->process);
    const char *fraction = strstr(candidate->config, "mem_fraction:");
    text_append(lines, LINES_SIZE, "export XLA_PYTHON_CLIENT_PREALLOCATE=%s %s=",
                text_has(candidate->config, "preallocate:false") ? "false" : "true", name);
    if (candidate->size)
        text_append(lines, LINES_SIZE, "%.4f", (double)candidate->size / (double)capacity + 0.00005);
    else
        text_append(lines, LINES_SIZE, "%s", fraction ? strchr(fraction, ':') + 1 : "0.75");
}

char *framework_lines(const struct workload *job, const struct candidate *candidate, uint64_t capacity)
{
    const struct way *way = candidate->recipe ? way_to(job, candidate->strategy->name) : NULL;
    char lines[LINES_SIZE] = "";
    if (way && way->write)
        way->write(lines, job, candidate, capacity);
    if (way && way->line)
        text_append(lines, sizeof lines, "%s", way->line);
    if (candidate->pool_limit)
        text_append(lines, sizeof lines, "%s%s", *lines ? "\n" : "",
                    control_cap(job->framework, job->python,
                                job->catalog->gpus[job->catalog->pools[job->pool].gpu].ordinal,
                                candidate->pool_limit, capacity)
                        .text);
    return *lines ? heap_copy(lines) : NULL;
}
