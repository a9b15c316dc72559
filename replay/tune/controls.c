#include "replay/tune/controls.h"

#include <inttypes.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

const char *control_release(const char *pool, bool python)
{
    if (text_equal(pool, POOL_PYTORCH))
        return python ? "torch.cuda.empty_cache()" : "c10::cuda::CUDACachingAllocator::emptyCache();";
    if (text_equal(pool, POOL_DRIVER))
        return "cudaMemPoolTrimTo(pool, 0)";
    return text_equal(pool, POOL_CUPY) ? "cupy.get_default_memory_pool().free_all_blocks()" : NULL;
}

bool control_has_cap(const char *pool)
{
    return text_equal(pool, POOL_PYTORCH) || text_equal(pool, POOL_CUPY);
}

struct line_text control_cap(const char *pool, bool python, int ordinal, uint64_t limit, uint64_t capacity)
{
    struct line_text line = {""};
    double fraction = (double)limit / (double)capacity - 0.00005; // so that it is rounded down
    if (text_equal(pool, POOL_CUPY))
        text_append(line.text, sizeof line.text, "export CUPY_GPU_MEMORY_LIMIT=%" PRIu64,
                    round_down(limit, MIB));
    else if (python)
        text_append(line.text, sizeof line.text, "torch.cuda.set_per_process_memory_fraction(%.4f)",
                    fraction);
    else
        text_append(line.text, sizeof line.text,
                    "c10::cuda::CUDACachingAllocator::setMemoryFraction(%.4f, %d);", fraction, ordinal);
    return line;
}

bool control_is_managed(const struct catalog *catalog, row_id pool)
{
    FOR_EACH (site, catalog->sites)
        if (site->pool == pool && site->kind == KIND_MANAGED)
            return true;
    return false;
}

struct line_text control_rmm(struct rmm_choice choice)
{
    struct line_text line = {""};
    if (choice.arena)
        text_append(
            line.text, sizeof line.text,
            "rmm.mr.set_current_device_resource(rmm.mr.ArenaMemoryResource(rmm.mr.%sMemoryResource(), arena_size=%s))",
            choice.managed ? "Managed" : "Cuda", choice.size);
    else
        text_append(line.text, sizeof line.text,
                    "rmm.reinitialize(pool_allocator=True, %sinitial_pool_size=%s%s%s)",
                    choice.managed ? "managed_memory=True, " : "", choice.size,
                    choice.capped ? ", maximum_pool_size=" : "", choice.capped ? choice.size : "");
    return line;
}

const char *control_pytorch_variable(const struct catalog *catalog, row_id process)
{
    static const char newer[] = "PYTORCH_ALLOC_CONF", older[] = "PYTORCH_CUDA_ALLOC_CONF";
    return catalog_fact(catalog, process, FACT_ENVIRONMENT, newer) &&
                   !catalog_fact(catalog, process, FACT_ENVIRONMENT, older)
               ? newer
               : older;
}

const char *control_jax_fraction_variable(const struct catalog *catalog, row_id process)
{
    static const char newer[] = "XLA_CLIENT_MEM_FRACTION";
    return catalog_fact(catalog, process, FACT_ENVIRONMENT, newer) ? newer : "XLA_PYTHON_CLIENT_MEM_FRACTION";
}
