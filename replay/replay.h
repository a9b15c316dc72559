// A whole replay: chooses the pool, the address order and the device, and runs the engine.
#pragma once

#include "replay/engine.h"

enum device_choice {
    DEVICE_AUTO,
    DEVICE_SIM,
    DEVICE_CUDA,
};

// As on the command line. Null, 0 and -1 leave the choice to the recording.
struct replay_options {
    const char *strategy, *config;
    enum device_choice device;
    int cuda_ordinal;
    uint64_t capacity, pool_limit;
    int rank, gpu;
};

struct replay {
    struct plan plan;
    struct run_result result;
    bool on_gpu;
    char gpu_name[128];
    char why_simulated[1024]; // where the choice was left to us
    // Simulated under other address orders. Where the replay kept to the recording, the order is known.
    struct {
        bool matters;
        bool changes_outcome;
        uint64_t lowest_peak, highest_peak;
    } order;
};

CHECKED bool replay_run(struct trace *trace, const struct replay_options *options, struct replay *replay,
                        struct error *error);

// The pool that failed or peaked highest, among those of one rank or GPU where that is not -1.
CHECKED bool replay_choose_pool(const struct trace *trace, int rank, int gpu, row_id *pool,
                                struct error *error);
