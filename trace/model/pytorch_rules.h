// The sizes that PyTorch's caching allocator works in. Both its snapshots and its strategy need them.
#pragma once

#include "lib/size.h"

#define PYTORCH_BLOCK_STEP UINT64_C(512)
#define PYTORCH_LARGEST_SMALL MIB
#define PYTORCH_SMALL_SEGMENT (2 * MIB)
#define PYTORCH_LARGE_SEGMENT (20 * MIB)
#define PYTORCH_OWN_SEGMENT_FROM (10 * MIB)

// Marks, in an event's text, a restored segment that serves small requests.
#define PYTORCH_SMALL_MARK "small"

// The source of a trace that was made from torch.profiler's, which shows no streams or private pools.
#define PYTORCH_PROFILE "pytorch-profile"

// The segment that a request of this size gets when the cache has no block for it.
static inline uint64_t pytorch_segment_size(uint64_t size, uint64_t large_segment)
{
    if (size <= PYTORCH_LARGEST_SMALL)
        return PYTORCH_SMALL_SEGMENT;
    return size < PYTORCH_OWN_SEGMENT_FROM ? large_segment : round_up(size, PYTORCH_SMALL_SEGMENT);
}
