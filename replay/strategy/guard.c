// Gives each request pages of its own with unmapped ones on both sides, ends it at their top, and never uses
// an address twice. So an access that is stale, or runs past the end, faults.
#include "lib/containers.h"
#include "replay/strategy/strategy.h"

#define PAGE (2 * MIB)
#define ALIGNMENT 256
#define RESERVATION (256 * GIB)

struct guard_pool {
    struct device *device;
    uint64_t next, end; // what is left of the newest reservation
};

static void *create(struct device *device)
{
    struct guard_pool *pool = HEAP_NEW(struct guard_pool);
    pool->device = device;
    return pool;
}

static bool allocate(void *self, const struct request *request, struct grant *grant)
{
    struct guard_pool *pool = self;
    uint64_t size = round_up(request->size, PAGE);
    if (!device_within_limit(pool->device, size) || !device_fits(pool->device, size))
        return false;
    if (size + 2 * PAGE > pool->end - pool->next) {
        uint64_t length = MAX(RESERVATION, size + 2 * PAGE);
        if (!device_reserve(pool->device, length, &pool->next))
            return false;
        pool->end = pool->next + length;
    }
    uint64_t start = pool->next + PAGE;
    if (!device_map(pool->device, start, size, size))
        return false;
    pool->next = start + size;
    *grant = (struct grant){pool->next - round_up(request->size, ALIGNMENT), (void *)size};
    return true;
}

static void free_request(void *self, struct grant grant)
{
    device_unmap(((struct guard_pool *)self)->device, round_down(grant.address, PAGE),
                 (uint64_t)grant.handle);
}

// Nothing is ever cached.
static uint64_t largest_free_block(void *self)
{
    return 0;
}

const struct strategy guard_strategy = {
    .name = "guard",
    .summary = "unmapped pages around each request, so that stale and overrunning accesses fault",
    .settings = (const struct setting[]){{0}},
    .keeps_addresses = true,
    .create = create,
    .destroy = free,
    .allocate = allocate,
    .free = free_request,
    .largest_free_block = largest_free_block,
};
