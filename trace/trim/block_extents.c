// PyTorch gives a large request the whole of a free block where the rest would be small. A trace does not say
// so, and once the block's neighbours are dropped nothing else would show it.
#include <string.h>

#include "lib/text.h"
#include "trace/model/pytorch_rules.h"
#include "trace/trim/state.h"

#define MAX_SPLIT "max_split_size_mb:"

static size_t first_from(const struct block_extents *extents, row_id pool, uint64_t address)
{
    size_t low = 0, high = arrlenu(extents->boundaries);
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct boundary *at = &extents->boundaries[middle];
        if (at->pool < pool || (at->pool == pool && at->address < address))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t change(struct block_extents *extents, row_id pool, uint64_t address, int by)
{
    size_t at = first_from(extents, pool, address);
    if (at == arrlenu(extents->boundaries) || extents->boundaries[at].pool != pool ||
        extents->boundaries[at].address != address)
        arrins(extents->boundaries, at, ((struct boundary){pool, address}));
    if (!(extents->boundaries[at].uses += by))
        arrdel(extents->boundaries, at);
    return at;
}

static bool is_never_split(const struct pool *pool, uint64_t size)
{
    const char *setting = pool->settings ? strstr(pool->settings, MAX_SPLIT) : NULL;
    return setting && size / MIB >= strtoull(setting + strlen(MAX_SPLIT), NULL, 10);
}

uint64_t block_extents_follow(struct block_extents *extents, const struct catalog *catalog,
                              const struct event *event)
{
    const struct site *site = event_allocation_site(event);
    const struct pool *pool = &catalog->pools[site->pool];
    if (event->size <= PYTORCH_LARGEST_SMALL || !text_equal(pool->strategy, "caching"))
        return 0;
    if (event->type == EVENT_SEGMENT_ALLOCATE || event->type == EVENT_SEGMENT_FREE)
        change(extents, site->pool, event->address + event->size, event->type == EVENT_SEGMENT_FREE ? -1 : 1);
    if (site->kind != KIND_REQUEST || (event->type != EVENT_ALLOCATE && event->type != EVENT_COMPLETE))
        return 0;
    size_t next = change(extents, site->pool, event->address, event->type == EVENT_COMPLETE ? -1 : 1) + 1;
    if (event->type == EVENT_COMPLETE || next >= arrlenu(extents->boundaries) ||
        extents->boundaries[next].pool != site->pool)
        return 0;
    uint64_t room = extents->boundaries[next].address - event->address;
    uint64_t rest = sub_saturating(room, round_up(event->size, PYTORCH_BLOCK_STEP));
    return rest && (rest <= PYTORCH_LARGEST_SMALL || is_never_split(pool, event->size)) ? room : 0;
}
