// A strategy plug-in to start from. It rounds each request up to a power of two, and keeps freed segments for
// the next request of that class. It never splits or merges, so it is quick and wasteful.
//
//     cc -shared -fPIC $(pkg-config --cflags gpumem) size_classes.c -o size_classes.so
//     gpumem replay --strategy=./size_classes.so --config=largest_class_mb:64
//
// Or build it with the CMakeLists.txt beside it.
#include <gpumem/plugin.h>
#include <stdlib.h>

enum {
    CLASSES = 64
};

// The device's addresses cannot be read or written, so every record lives on the host.
struct segment {
    uint64_t address;
    struct segment *next;
};

struct pool {
    struct gpumem_device *device;
    uint64_t largest_class; // larger requests get just their size, and are not kept
    struct segment *idle[CLASSES];
};

static void *create(struct gpumem_device *device)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool)
        *pool = (struct pool){.device = device, .largest_class = 16 << 20};
    return pool;
}

// Only keys from `settings` come here, and this pool has one.
static const char *set(void *self, const char *key, const char *value)
{
    char *end;
    unsigned long megabytes = strtoul(value, &end, 10);
    if (end == value || *end || megabytes > 1 << 20)
        return "it must be a whole number of MiB";
    ((struct pool *)self)->largest_class = (uint64_t)megabytes << 20;
    return NULL;
}

static int class_of(uint64_t size)
{
    int power = 8;
    while (UINT64_C(1) << power < size)
        power++;
    return power;
}

static bool take_idle(struct pool *pool, int power, uint64_t *address)
{
    struct segment *segment = pool->idle[power];
    if (!segment)
        return false;
    *address = segment->address;
    pool->idle[power] = segment->next;
    free(segment);
    return true;
}

// The program's empty_cache comes here.
static void trim(void *self, uint64_t private_pool)
{
    struct pool *pool = self;
    for (int power = 0; power < CLASSES; power++)
        for (uint64_t address; take_idle(pool, power, &address);)
            pool->device->free(pool->device, address);
}

static void destroy(void *pool)
{
    trim(pool, 0);
    free(pool);
}

// It pays no heed to request->stream. A real pool would have to wait before it gave one stream's block to
// another.
static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct pool *pool = self;
    struct gpumem_device *device = pool->device;
    uint64_t size = request->size;
    if (size <= pool->largest_class) {
        if (take_idle(pool, class_of(size), &grant->address))
            return true;
        size = UINT64_C(1) << class_of(size);
    }
    if (device->allocate(device, size, &grant->address))
        return true;
    // Out of memory: give up the cache, and try once more. Waiting can call `release` before it returns.
    device->wait_for_frees(device);
    trim(pool, 0);
    return device->allocate(device, size, &grant->address);
}

static void release(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct pool *pool = self;
    struct segment *segment = request->size <= pool->largest_class ? malloc(sizeof *segment) : NULL;
    if (!segment) {
        pool->device->free(pool->device, grant.address);
        return;
    }
    struct segment **list = &pool->idle[class_of(request->size)];
    *segment = (struct segment){grant.address, *list};
    *list = segment;
}

static const struct gpumem_setting settings[] = {
    {"largest_class_mb", "requests above this are neither rounded nor kept (default: 16)"},
    {0},
};

// The one symbol that gpumem looks for.
const struct gpumem_strategy gpumem_plugin = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "size-classes",
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = release,
    .settings = settings,
    .set = set,
    .trim = trim,
};
