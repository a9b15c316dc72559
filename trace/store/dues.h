// The frees and completions that a scan has still to tell of, soonest first. Private to scan.c.
#pragma once

#include "lib/containers.h"
#include "trace/model/event.h"

struct due {
    int64_t number;
    uint32_t slot;
    enum event_type type;
};

// Most allocations are freed soon, so the next few thousand events have a place each, which needs no sorting.
struct dues {
    int64_t start;                 // the number of the first place
    uint64_t taken[64], any_taken; // a bit for each place, and one for each of those words
    struct due places[64 * 64];
    struct due *others; // a binary heap
};

// `now` is no later than it.
static inline void dues_add(struct dues *dues, int64_t now, struct due due)
{
    dues->start = dues->any_taken ? dues->start : now;
    uint64_t place = (uint64_t)(due.number - dues->start), bit = UINT64_C(1) << place % 64;
    if (place < COUNT_OF(dues->places) && !(dues->taken[place / 64] & bit)) {
        dues->places[place] = due;
        dues->taken[place / 64] |= bit;
        dues->any_taken |= UINT64_C(1) << place / 64;
        return;
    }
    size_t at = arraddnindex(dues->others, 1);
    for (; at && dues->others[(at - 1) / 2].number > due.number; at = (at - 1) / 2)
        dues->others[at] = dues->others[(at - 1) / 2];
    dues->others[at] = due;
}

static inline struct due dues_take_other(struct dues *dues)
{
    struct due *heap = dues->others, first = heap[0], last = arrpop(heap);
    size_t count = arrlenu(heap), at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].number < heap[child].number;
        if (heap[child].number >= last.number)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

// Takes the soonest, unless it comes after `latest`.
static inline bool dues_take(struct dues *dues, int64_t latest, struct due *due)
{
    bool has_other = arrlen(dues->others) && dues->others[0].number <= latest;
    if (dues->any_taken) {
        int word = __builtin_ctzll(dues->any_taken), place = 64 * word + __builtin_ctzll(dues->taken[word]);
        if (dues->start + place <= (has_other ? dues->others[0].number : latest)) {
            dues->taken[word] &= dues->taken[word] - 1;
            dues->any_taken &= dues->any_taken - !dues->taken[word];
            *due = dues->places[place];
            return true;
        }
    }
    if (has_other)
        *due = dues_take_other(dues);
    return has_other;
}
