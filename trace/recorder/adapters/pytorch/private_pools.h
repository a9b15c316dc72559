// Private pools: those of CUDA graphs, and of torch.cuda.MemPool. Their rules differ from the default pool's
// in ways that the tracker does not tell.
#pragma once

#include "trace/recorder/adapters/pytorch/layout.h"

struct pool_id {
    uint64_t first, second;
};

static inline uint64_t pool_number(struct pool_id pool)
{
    return pool.first << 32 | pool.second;
}

// False where the allocator cannot be patched.
bool private_pools_watch(const struct pytorch_layout *layout);

// Where the tracker's entries do not name their pool: the one that the device's requests go to, or 0.
uint64_t private_pools_open(int8_t device);

// Call before a private pool's request, or its failure, is recorded.
void private_pools_notice_request(int8_t device, uint64_t stream);
