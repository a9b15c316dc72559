// Sets of address ranges that do not overlap, in logarithmic time.
#pragma once

#include <bsd/sys/tree.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t address, size;
    uint64_t real; // where the backend has it
    uint64_t page; // of a mapping; 0 for all else
    RB_ENTRY(range) node;
};

RB_HEAD(ranges, range);

static inline uint64_t range_end(const struct range *range)
{
    return range->address + range->size;
}

void ranges_add(struct ranges *ranges, struct range range);
void ranges_remove(struct ranges *ranges, struct range *range);
void ranges_clear(struct ranges *ranges);

// The lowest range that overlaps these bytes, or null.
struct range *ranges_find(struct ranges *ranges, uint64_t address, uint64_t size);
struct range *ranges_first(struct ranges *ranges);
