// The sizes that PyTorch's caching allocator works in. Both its snapshots and its strategy need them.
#pragma once

#include "lib/size.h"

#define PYTORCH_BLOCK_STEP UINT64_C(512)
#define PYTORCH_LARGEST_SMALL MIB
#define PYTORCH_SMALL_SEGMENT (2 * MIB)
#define PYTORCH_LARGE_SEGMENT (20 * MIB)
#define PYTORCH_OWN_SEGMENT_FROM (10 * MIB)

// How many addresses an expandable segment reserves. No request can be larger.
#define PYTORCH_RESERVE_SETTING "expandable_segments_reserve"

// Marks, in an event's text, a restored segment that serves small requests.
#define PYTORCH_SMALL_MARK "small"

// The source of a trace that was made from torch.profiler's, which shows no streams or private pools.
#define PYTORCH_PROFILE "pytorch-profile"
// The texts of EVENT_PRIVATE_POOL. Until one says otherwise, a request to a private pool may not release the
// cache: that would break a graph's capture.
#define PYTORCH_POOL_NO_SPLIT "no-split"
#define PYTORCH_POOL_OWN_ALLOCATOR "own-allocator"
#define PYTORCH_POOLS_MAY_RELEASE "may-release"
#define PYTORCH_POOLS_MAY_NOT_RELEASE "may-not-release"

// The segment that a request of this size gets when the cache has no block for it.
static inline uint64_t pytorch_segment_size(uint64_t size, uint64_t large_segment)
{
    if (size <= PYTORCH_LARGEST_SMALL)
        return PYTORCH_SMALL_SEGMENT;
    return size < PYTORCH_OWN_SEGMENT_FROM ? large_segment : round_up(size, PYTORCH_SMALL_SEGMENT);
}
