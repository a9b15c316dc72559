// Gives each request pages of its own with unmapped ones on both sides, ends it at their top, and never uses
// an address twice. So an access that is stale, or runs past the end, faults.
#include "lib/containers.h"
#include "replay/strategy/strategy.h"

#define RESERVATION (256 * GIB)

struct guard_pool {
    struct gpumem_device *device;
    uint64_t next, end; // what is left of the newest reservation
};

static void *create(struct gpumem_device *device)
{
    struct guard_pool *pool = HEAP_NEW(struct guard_pool);
    pool->device = device;
    return pool;
}

static bool take(struct guard_pool *pool, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    uint64_t size = round_up(request->size, GPUMEM_PAGE);
    if (!within_limit(pool->device, size) || size > pool->device->query(pool->device, GPUMEM_SPAN))
        return false;
    if (size + 2 * GPUMEM_PAGE > pool->end - pool->next) {
        uint64_t length = MAX(RESERVATION, size + 2 * GPUMEM_PAGE);
        if (!pool->device->reserve(pool->device, length, &pool->next))
            return false;
        pool->end = pool->next + length;
    }
    uint64_t start = pool->next + GPUMEM_PAGE;
    if (!pool->device->map(pool->device, start, size, size))
        return false;
    pool->next = start + size;
    *grant = (struct gpumem_grant){pool->next - round_up(request->size, GPUMEM_ALIGNMENT)};
    return true;
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct guard_pool *pool = self;
    if (take(pool, request, grant))
        return true;
    pool->device->wait_for_frees(pool->device);
    return take(pool, request, grant);
}

static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct gpumem_device *device = ((struct guard_pool *)self)->device;
    device->unmap(device, round_down(grant.address, GPUMEM_PAGE), round_up(request->size, GPUMEM_PAGE));
}

// Nothing is ever cached.
static uint64_t largest_free_block(void *self)
{
    return 0;
}

const struct gpumem_strategy guard_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "guard",
    .summary = "unmapped pages around each request, so that stale and overrunning accesses fault",
    .create = create,
    .destroy = free,
    .allocate = allocate,
    .free = free_request,
    .largest_free_block = largest_free_block,
};
