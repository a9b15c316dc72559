// What the frames of a Julia program tell: whose code each is, and what CUDA.jl and the garbage collector
// were doing.
#pragma once

#include "trace/model/catalog.h"

bool frame_is_julia(const struct frame *frame);
// In the language's own C code.
bool frame_is_julias_core(const struct frame *frame);
// Of those, only the few that run finalizers are worth keeping, and the rest differ from call to call.
bool frame_is_julias_plumbing(const struct frame *frame);

// For a Julia frame: whether it lies in Julia's own library, or in CUDA.jl and what that is built on.
bool julia_frame_is_runtime(const struct frame *frame);
// Its path from the depot's folder of packages, as in "Flux/9PibT/src/train.jl". Null where it is in none.
const char *julia_path_in_packages(const struct frame *frame);

bool process_runs_julia(const struct catalog *catalog, row_id process);
// Whether CUDA.jl made the call, and not the program by itself.
bool site_in_cuda_jl(const struct catalog *catalog, const struct site *site);

// Where a call finds no memory, CUDA.jl collects garbage and makes it again, a few times over.
struct julia_try {
    row_id asker; // the stack that all the tries share; 0 where CUDA.jl does not guard the call
    bool again;
};

struct julia_try julia_try_of(const struct catalog *catalog, const struct site *site);
// Whether the call at `next` is one more try at the one that failed.
bool julia_tries_again(const struct catalog *catalog, const struct site *failed, const struct site *next);

enum julia_free {
    FREE_BY_PROGRAM,   // also in any other language
    FREE_BY_COLLECTOR, // which may have passed over the older garbage
    FREE_BY_GC_CALL,   // the program's own GC.gc()
    FREE_AT_EXIT,      // where every finalizer runs, whether its object is reachable or not
};

enum julia_free julia_free_of(const struct catalog *catalog, const struct site *site);

static inline bool julia_collected(enum julia_free how)
{
    return how == FREE_BY_COLLECTOR || how == FREE_BY_GC_CALL;
}
