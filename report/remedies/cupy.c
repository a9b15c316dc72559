#include <inttypes.h>

#include "lib/text.h"
#include "report/remedies/rmm.h"

#define USE_RMM                                                                                              \
    "\nfrom rmm.allocators.cupy import rmm_cupy_allocator"                                                   \
    "\ncupy.cuda.set_allocator(rmm_cupy_allocator)"

static struct line_text cap(const struct gpu *gpu, bool python, uint64_t limit, uint64_t capacity)
{
    struct line_text line = {""};
    text_append(line.text, sizeof line.text, "export CUPY_GPU_MEMORY_LIMIT=%" PRIu64, round_down(limit, MIB));
    return line;
}

const struct remedies cupy_remedies = {
    .ways = {{"cupy"},
             {"async", "cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)"},
             {"rmm-pool", USE_RMM, rmm_write_pool},
             {"rmm-arena", USE_RMM, rmm_write_pool},
             {"direct", "cupy.cuda.set_allocator(None)"}},
    .release = "cupy.get_default_memory_pool().free_all_blocks()",
    .over_driver = {"/cupy/cuda/memory.", "cupy.cuda.MemoryAsyncPool().free_all_blocks()"},
    .cap = cap,
    .to_host = "a .get()",
    .new_stream = "cupy.cuda.Stream()",
    .less_fragmenting = "async",
};
