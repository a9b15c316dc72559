// What a framework's users paste to change its pool. Findings and `tune` give the same lines. Each framework
// has one file here, and one row in table.c.
#pragma once

#include "replay/tune/candidate.h"
#include "trace/model/lines.h"

// A setting as a replay takes it, and the line that asks the framework for it.
struct remedy {
    struct line_text config, line;
};

// For a pool that is given its size at the start.
struct sizing {
    const char *subject; // "RMM's arena"
    struct remedy remedy;
};

enum {
    WAY_LINES_SIZE = 1024
};

// Appends to a text of WAY_LINES_SIZE.
typedef void way_writer(char *lines, const struct workload *workload, const struct candidate *candidate,
                        uint64_t capacity);

// How a framework gets a strategy: by what a writer gives, and then a fixed line.
struct way {
    const char *strategy;
    const char *line;
    way_writer *write;
    const char *native_line; // where C++ has another
};

// Whatever the framework lacks is null.
struct remedies {
    struct way ways[8]; // end with a null strategy

    // The call that releases the pool's idle memory.
    const char *release, *native_release; // the second where native code has another
    // Where it can also take its memory from the driver's stream-ordered pool.
    struct {
        const char *module; // that then calls the driver
        const char *release;
    } over_driver;
    // The line that caps the pool, on a GPU of `capacity` bytes.
    struct line_text (*cap)(const struct gpu *gpu, bool python, uint64_t limit, uint64_t capacity);

    struct sizing (*size)(const struct catalog *catalog, row_id pool, uint64_t size);
    // The line that starts it at that size, with no maximum. Empty for a kind that cannot grow.
    struct line_text (*uncapped)(const struct catalog *catalog, row_id pool, uint64_t size);
    // Where the site is the call that makes its pool, gives that a size.
    bool (*size_first)(const struct site *site, uint64_t size, struct sizing *sizing);
    // Has such a pool grow as it needs instead.
    const struct remedy *growing;

    // Settings to try, the likeliest first. They end with null.
    const char *const *against_fragmentation;
    // The setting with which idle pages can go, though live blocks lie beside them.
    const char *paging;
    // The line that gives the pool such settings in place of its own, for the caller to free.
    char *(*settings_line)(const struct catalog *catalog, row_id pool, const char *settings);
    // How a stream is made, where the pool keeps a cache for each.
    const char *new_stream;
    // How to tell the pool that another stream uses a block, or else to do without that.
    const char *other_stream;
    // What to keep in place of a tensor: a copy on the host, and one that is no view.
    const char *to_host, *copy;
    // How to keep memory from being freed while work uses it.
    const char *keep_alive;
    // Another strategy that it can use, where its own pool fragments and has no settings.
    const char *less_fragmenting;
};

extern const struct remedies cupy_remedies, driver_remedies, jax_remedies, julia_remedies, pytorch_remedies,
    rmm_remedies, tensorflow_remedies;
