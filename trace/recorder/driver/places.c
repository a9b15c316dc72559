#include "trace/recorder/driver/places.h"

#include "trace/recorder/core/spinlock.h"
#include "trace/recorder/driver/newer_calls.h"

enum {
    MOST_PLACED_POOLS = 1024
};

static struct placed_pool {
    CUmemoryPool pool;
    int16_t device;
    uint8_t kind;
} pools[MOST_PLACED_POOLS];
static size_t count;
static struct spinlock lock;

int16_t place_device(CUmemLocation location)
{
    // A part of a GPU has the GPU's number in its first byte, and its own in the second.
    if ((int)location.type == LOCATION_LOCALITY_DOMAIN)
        return (uint8_t)location.id;
    return (int16_t)(location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : SPOOL_NO_DEVICE);
}

// `count` where it is not there.
static size_t index_of(CUmemoryPool pool)
{
    size_t at = 0;
    while (at < count && pools[at].pool != pool)
        at++;
    return at;
}

void places_note_pool(CUmemoryPool pool, CUmemLocation location, CUmemAllocationType type)
{
    int16_t device = place_device(location);
    enum kind kind = (int)type == ALLOCATION_MANAGED ? KIND_MANAGED
                     : device == SPOOL_NO_DEVICE     ? KIND_PINNED
                                                     : KIND_ASYNC;
    spinlock_take(&lock);
    size_t at = index_of(pool);
    if (at < MOST_PLACED_POOLS) {
        pools[at] = (struct placed_pool){pool, device, kind};
        count += at == count;
    }
    spinlock_release(&lock);
}

void places_forget_pool(CUmemoryPool pool)
{
    spinlock_take(&lock);
    size_t at = index_of(pool);
    if (at < count)
        pools[at] = pools[--count];
    spinlock_release(&lock);
}

void places_locate(CUmemoryPool pool, struct spool_event *event)
{
    spinlock_take(&lock);
    size_t at = index_of(pool);
    if (at < count) {
        event->kind = pools[at].kind;
        if (pools[at].device != SPOOL_NO_DEVICE)
            event->device = pools[at].device;
    }
    spinlock_release(&lock);
}
