// One GPU's memory as it stood just after one event.
#pragma once

#include "report/analysis/ledger.h"
#include "trace/follow/follower.h"
#include "trace/follow/holdings.h"

struct pool_state {
    row_id pool;
    struct level level;
    uint64_t waiting;    // of level.requested: freed, and not yet usable, since other streams have work on it
    uint64_t releasable; // idle, in segments or pages that nothing uses
    uint64_t stuck;      // idle, in split segments and in private pools: those of graphs, and MemPools
    uint64_t in_graphs;  // reserved by private pools
    uint64_t set_apart;  // of `stuck`, what is in private pools
    uint64_t unmapped;   // counted by the pool, with no memory behind it
    struct held_line *lines;
    // Lines whose small blocks keep mostly idle segments from being released, by the idle bytes that they
    // pin.
    struct held_line *pins;
    uint64_t ggml_bytes[ROLE_COUNT]; // in each of llama.cpp's buffers
};

// The live handles of one sort on one thread.
struct handle_count {
    enum kind kind;
    const char *library;
    int32_t thread;
    uint64_t count;
};

struct moment {
    row_id gpu;
    int64_t event, time_us;
    struct ledger ledger;
    struct pool_state *pools;
    struct handle_count *handles;
};

// Fills in a growing array of moments whose GPU and event are set. Finish it after the pass.
struct follower moments_start(const struct catalog *catalog, struct moment **moments);
void moments_finish(struct follower follower);
void moment_free(struct moment *moment);

// Null where that pool is not on the GPU.
const struct pool_state *moment_pool(const struct moment *moment, row_id pool);
