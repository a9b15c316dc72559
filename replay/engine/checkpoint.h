// A trace can start from a checkpoint: segments and live blocks, each from the lowest address up.
#pragma once

#include "replay/engine/recorded.h"

struct checkpoint {
    struct gpumem_saved_segment *segments;
    struct checkpoint_block {
        struct allocation allocation;
        uint64_t extent;
        bool restored;
    } * blocks;
};

// Takes note of an event of the checkpoint. True where that is all there is to do with it.
bool checkpoint_gather(struct checkpoint *checkpoint, const struct replayed_pool *replayed,
                       const struct event *event);
// Gives the gathered state to the strategy, once. False where the replay has ended.
bool checkpoint_restore(struct checkpoint *checkpoint, struct recorded_pool *recorded);
void checkpoint_free(struct checkpoint *checkpoint);
