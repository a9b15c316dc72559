// Memory that is held back for a starved call. A GPU has one reserve among all of a user's processes, and any
// of them can have it given up.
#pragma once

#include <stdbool.h>
#include <stdint.h>

void reserve_start(uint64_t bytes);
// Whether or not it is held.
uint64_t reserve_size(int device);

// Takes the GPU's reserve, unless some process holds it.
void reserve_take(int device);
// The same after it has been given up, but only where there is plenty of room.
void reserve_retake(int device);

struct reserve_gift {
    uint64_t bytes; // 0 where there was none, or another call has just had it
    bool from_neighbour;
};

// Returns once the GPU has no reserve.
struct reserve_gift reserve_ask(int device);
