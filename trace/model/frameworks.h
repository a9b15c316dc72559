// What gpumem knows of each framework whose pool it records: one row each.
#pragma once

#include <stdbool.h>

// The names that a trace stores.
#define POOL_PYTORCH "pytorch"
#define POOL_CUPY "cupy"
#define POOL_RMM "rmm"
#define POOL_JAX "jax"
#define POOL_TENSORFLOW "tensorflow"
#define POOL_JULIA "julia"
#define POOL_DRIVER "driver"

// The values are stored in spools, so new ones go at the end.
enum framework_id {
    FRAMEWORK_NONE, // a neutral row, also for a name that this release does not know
    FRAMEWORK_PYTORCH,
    FRAMEWORK_CUPY,
    // The program's own driver allocations. They are its requests where it has no other pool on that GPU.
    FRAMEWORK_DRIVER,
    FRAMEWORK_RMM,
    FRAMEWORK_JAX,
    FRAMEWORK_TENSORFLOW,
    FRAMEWORK_JULIA, // stands in for FRAMEWORK_DRIVER in a Julia program
    FRAMEWORK_COUNT,
};

// A text is null where it does not apply.
struct framework {
    const char *name;       // of its pools
    const char *title;      // "PyTorch"
    const char *pool_title; // "PyTorch's pool"
    const char *package;    // as Python imports it
    int newest_release;     // that its strategy has been held to, as 216 for 2.16: see scripts/test-newest

    // The strategy that repeats its pool, and the ones that take over as the trace shows more.
    const char *strategy;
    const char *mapping_strategy; // once it maps a segment
    const char *(*strategy_for)(const char *settings);

    const char *seen;              // what its adapter sees, for `doctor`
    const char *unseen_fix;        // where the adapter saw nothing
    const char *requests_flag;     // the option of `record` without which only its totals are seen
    const char *requests_variable; // how that option reaches the recorder

    bool is_driver;
    bool sized_once;        // its pool is given a size at the start, and keeps what it takes
    bool settings_for_life; // new settings are a new pool's, and a pool that empties may have been dropped
    bool shared_settings;   // its settings and its releases concern its pools on all GPUs
    bool frees_on_stream;   // the stream of a free decides who may reuse the block
    bool shows_training;    // its stacks tell a model's forward pass, backward pass and optimizer apart
    bool asks_in_bursts;    // a compiled function asks for all its buffers at once
    bool runs_graphs;       // on threads of its own, and each request's label names its operation
    bool logs_requests;     // it writes logs whose requests have no stacks, and so all look alike
};

extern const struct framework frameworks[FRAMEWORK_COUNT];

enum framework_id framework_named(const char *name);
