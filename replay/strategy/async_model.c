#include "replay/strategy/async_model.h"

#include "lib/containers.h"
#include "replay/device/device.h"
#include "replay/strategy/strategy.h"

#define CHUNK (32 * MIB)
#define STEP 512
// Chunks move, so the addresses in use can spread wider than the memory behind them.
#define SPREAD 8

void async_model_init(struct async_model *model, struct gpumem_device *device)
{
    struct arena arena = {.fit = FIT_OLDEST, .clock = &model->clock};
    *model = (struct async_model){.device = device, .range = arena, .unsettled = arena};
}

void async_model_destroy(struct async_model *model)
{
    arena_destroy(&model->range);
    arena_destroy(&model->unsettled);
    arrfree(model->chunks);
    arrfree(model->idle);
}

static void count_busy(struct async_model *model, const struct block *block, bool busy)
{
    uint64_t start = block->address - model->base, end = start + block->size;
    while (arrlenu(model->chunks) * CHUNK < end)
        arrput(model->chunks, (struct async_chunk){0});
    for (size_t i = start / CHUNK; i * CHUNK < end; i++) {
        struct async_chunk *chunk = &model->chunks[i];
        uint64_t bytes = MIN(end, (i + 1) * CHUNK) - MAX(start, i * CHUNK);
        model->busy_chunks -= chunk->busy > 0;
        chunk->busy = busy ? chunk->busy + bytes : chunk->busy - bytes;
        model->busy_chunks += chunk->busy > 0;
        if (!chunk->busy && chunk->mapped && !chunk->listed) {
            chunk->listed = true;
            arrput(model->idle, i);
        }
    }
}

static bool release_one_idle(struct async_model *model)
{
    while (arrlen(model->idle)) {
        size_t i = arrpop(model->idle);
        struct async_chunk *chunk = &model->chunks[i];
        chunk->listed = false;
        if (!chunk->busy) {
            chunk->mapped = false;
            model->device->unmap(model->device, model->base + i * CHUNK, CHUNK);
            return true;
        }
    }
    return false;
}

static bool back(struct async_model *model, const struct block *block)
{
    struct gpumem_device *device = model->device;
    uint64_t start = block->address - model->base;
    for (size_t i = start / CHUNK; i * CHUNK < start + block->size; i++) {
        if (model->chunks[i].mapped)
            continue;
        release_one_idle(model);
        if (!device->map(device, model->base + i * CHUNK, CHUNK, CHUNK))
            return false;
        model->chunks[i].mapped = true;
    }
    return true;
}

static void give_to_range(struct async_model *model, struct block *block)
{
    model->clock++;
    count_busy(model, block, false);
    block = block_move(block, &model->range);
    if (block->state == BLOCK_USED)
        block_mark(block, 0, block->size, BLOCK_FREE);
}

// A request that cannot fit must not raise the peak on its way to failing.
static bool can_back(struct async_model *model)
{
    struct gpumem_device *device = model->device;
    uint64_t needed = model->busy_chunks * CHUNK, reserved = device->query(device, GPUMEM_RESERVED);
    return needed <= reserved || (within_limit(device, needed - reserved) &&
                                  device_pool_fits(device_of(device), needed - reserved));
}

bool async_model_allocate(struct async_model *model, uint64_t size, struct gpumem_grant *grant)
{
    struct gpumem_device *device = model->device;
    uint64_t span = round_up(SPREAD * device->query(device, GPUMEM_SPAN), CHUNK);
    if (!model->base && device->reserve(device, span, &model->base))
        arena_add(&model->range, model->base, span, BLOCK_FREE);
    size = round_up(size, STEP);
    model->clock++;
    struct block *block = arena_fit(&model->unsettled, size);
    if (block) {
        *grant = block_grant(block, 0, size);
        return true;
    }
    if (size > device->query(device, GPUMEM_SPAN) || !(block = arena_fit(&model->range, size)))
        return false;
    *grant = block_grant(block, 0, size);
    count_busy(model, block, true);
    if (can_back(model) && back(model, block))
        return true;
    give_to_range(model, block);
    return false;
}

void async_model_free(struct async_model *model, struct gpumem_grant grant)
{
    model->clock++;
    block_move(grant.handle, &model->unsettled);
    block_free(NULL, NULL, grant);
}

void async_model_settle(struct async_model *model)
{
    for (struct block *block; (block = arena_fit(&model->unsettled, 0));)
        give_to_range(model, block);
}

void async_model_trim(struct async_model *model)
{
    async_model_settle(model);
    while (release_one_idle(model))
        ;
}
