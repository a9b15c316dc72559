// The driver's stream-ordered pool on one stream, as the addresses that it gives show it to be.
//
// A request takes the best fit among the frees that have not settled, else in one range of addresses. Memory
// stands behind that range in chunks, and the driver moves an idle chunk to where it is needed before it
// takes a new one.
#pragma once

#include "replay/strategy/blocks.h"

struct async_model {
    struct gpumem_device *device;
    struct arena range, unsettled;
    uint64_t base, clock, busy_chunks;
    struct async_chunk {
        uint64_t busy; // bytes that are in use or unsettled
        bool mapped, listed;
    } * chunks;
    size_t *idle; // the listed chunks: all that are mapped and idle, and some that no longer are
};

void async_model_init(struct async_model *model, struct gpumem_device *device);
void async_model_destroy(struct async_model *model);

bool async_model_allocate(struct async_model *model, uint64_t size, struct gpumem_grant *grant);
void async_model_free(struct async_model *model, struct gpumem_grant grant);

// The GPU has passed all frees.
void async_model_settle(struct async_model *model);
// Settles, and releases the idle chunks.
void async_model_trim(struct async_model *model);
