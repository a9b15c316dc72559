// A plug-in that uses every part of the released header, and prints what it is told. Each request gets a
// segment of its own, or with `mapped:1` a reservation.
#include <gpumem/plugin.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SAY(format, ...) fprintf(stderr, "witness: " format "\n", __VA_ARGS__)

struct pool {
    struct gpumem_device *device;
    bool mapped;
};

static void *create(struct gpumem_device *device)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool)
        pool->device = device;
    return pool;
}

static void destroy(void *pool)
{
    SAY("%s", "destroy");
    free(pool);
}

static const char *set(void *self, const char *key, const char *value)
{
    struct pool *pool = self;
    SAY("set %s %s", key, value);
    if (*key == 'l')
        pool->device->set_limit(pool->device, strtoull(value, NULL, 10));
    else
        pool->mapped = *value == '1';
    return *value == '-' ? "it is negative" : NULL;
}

static bool start(void *self)
{
    struct gpumem_device *device = ((struct pool *)self)->device;
    SAY("start %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d", device->query(device, GPUMEM_CAPACITY),
        device->query(device, GPUMEM_FREE), device->query(device, GPUMEM_RESERVED),
        device->query(device, GPUMEM_LIMIT), device->query(device, GPUMEM_SPAN) < GPUMEM_UNLIMITED);
    return true;
}

static void show(const char *call, const struct gpumem_request *request)
{
    SAY("%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, call, request->size, request->stream,
        request->private_pool, request->free_stream, request->time_us);
}

static uint64_t pages(const struct gpumem_request *request)
{
    return (request->size + GPUMEM_PAGE - 1) / GPUMEM_PAGE * GPUMEM_PAGE;
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct pool *pool = self;
    struct gpumem_device *device = pool->device;
    show("allocate", request);
    if (!pool->mapped)
        return device->allocate(device, request->size, &grant->address);
    grant->handle = pool;
    if (!device->reserve(device, pages(request), &grant->address))
        return false;
    if (device->map(device, grant->address, pages(request), GPUMEM_PAGE))
        return true;
    device->unreserve(device, grant->address);
    device->wait_for_frees(device);
    return false;
}

static void release(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct gpumem_device *device = ((struct pool *)self)->device;
    show("free", request);
    if (grant.handle) {
        device->unmap(device, grant.address, pages(request));
        device->unreserve(device, grant.address);
    } else {
        device->free(device, grant.address);
    }
}

static void trim(void *self, uint64_t private_pool)
{
    SAY("trim %" PRIu64, private_pool);
}

static void close_private_pool(void *self, uint64_t private_pool)
{
    SAY("close %" PRIu64, private_pool);
}

static uint64_t largest_free_block(void *self)
{
    SAY("largest %d", GPUMEM_ALIGNMENT);
    return GPUMEM_ALIGNMENT;
}

static bool restore(void *self, struct gpumem_saved_segment *segment)
{
    SAY("restore %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d %d", segment->address, segment->size,
        segment->stream, segment->private_pool, segment->mapped, segment->small);
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct gpumem_saved_block *block = &segment->blocks[i];
        SAY("block %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, block->address, block->size, block->stream,
            block->extent);
    }
    return true;
}

static const struct gpumem_setting settings[] = {{"mapped", "0 or 1"}, {"limit", "in bytes"}, {0}};

// It has the recorded allocator's name, so that it is asked to restore a checkpoint.
const struct gpumem_strategy gpumem_plugin = {
    GPUMEM_PLUGIN_VERSION, "caching", create, destroy, allocate, release,
    "prints each call",    settings,  set,    start,   trim,     close_private_pool,
    largest_free_block,    restore,
};
