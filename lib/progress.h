// How far a long piece of work has come, for whoever shows that to the user.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct progress_board {
    const char *_Atomic doing;
    _Atomic uint64_t done, total;
    atomic_uint passes; // over the same work
    atomic_uint notes;
};

// Null where nobody looks. In shared memory, it has the notes of forked children too.
extern struct progress_board *progress_board;

// `doing` is a literal, and `total` is 0 where it is not known. Any thread may call this, as often as it
// reads a page.
void progress_note(const char *doing, uint64_t done, uint64_t total);
