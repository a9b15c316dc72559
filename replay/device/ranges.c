#include "replay/device/ranges.h"

#include "lib/containers.h"

static int compare(const struct range *a, const struct range *b)
{
    return COMPARE(range_end(a), range_end(b));
}

RB_GENERATE_INTERNAL(ranges, range, node, compare, __attribute__((unused)) static) // NOLINT

void ranges_add(struct ranges *ranges, struct range range)
{
    struct range *added = HEAP_NEW(struct range);
    *added = range;
    RB_INSERT(ranges, ranges, added);
}

void ranges_remove(struct ranges *ranges, struct range *range)
{
    RB_REMOVE(ranges, ranges, range);
    free(range);
}

static void free_all(struct range *range) // NOLINT(misc-no-recursion)
{
    if (range) {
        free_all(RB_LEFT(range, node));
        free_all(RB_RIGHT(range, node));
        free(range);
    }
}

void ranges_clear(struct ranges *ranges)
{
    free_all(RB_ROOT(ranges));
    RB_INIT(ranges);
}

struct range *ranges_find(struct ranges *ranges, uint64_t address, uint64_t size)
{
    struct range *range = RB_NFIND(ranges, ranges, (&(struct range){.address = address, .size = 1}));
    return range && range->address < address + size ? range : NULL;
}

struct range *ranges_first(struct ranges *ranges)
{
    return RB_MIN(ranges, ranges);
}
