#include <inttypes.h>

#include "lib/text.h"
#include "report/remedies/remedies.h"

static struct line_text cap(const struct gpu *gpu, bool python, uint64_t limit, uint64_t capacity)
{
    struct line_text line = {""};
    text_append(line.text, sizeof line.text, "export JULIA_CUDA_HARD_MEMORY_LIMIT=%" PRIu64 "MiB",
                limit / MIB);
    return line;
}

const struct remedies julia_remedies = {
    .ways = {{"async", "export JULIA_CUDA_MEMORY_POOL=cuda"},
             {"direct", "export JULIA_CUDA_MEMORY_POOL=none"}},
    .release = "GC.gc(); CUDA.reclaim()",
    .cap = cap,
    .keep_alive = "keep the array alive until that work is done, as with `GC.@preserve array begin ...; "
                  "synchronize() end`: a pointer, a CuDeviceArray or a graph does not",
};
