// A strategy is a pool implementation. It sees requests on one side and a device on the other, and keeps
// all its records on the host.
#pragma once

#include "replay/device/device.h"

struct request {
    uint64_t size, stream;
    uint64_t private_pool; // 0 is the default pool
};

struct grant {
    uint64_t address;
    void *handle; // the strategy's own
};

// One segment of a checkpoint, at its recorded address, and its live blocks from the lowest up.
struct saved_segment {
    uint64_t address, size, stream, private_pool;
    bool expandable, small;
    struct saved_block {
        uint64_t address, size;
        uint64_t extent;    // with its unsplit tail; 0 where unknown
        struct grant grant; // to fill in
    } * blocks;
    size_t block_count;
};

struct setting {
    const char *key, *help;
};

struct strategy {
    const char *name, *summary;
    const struct setting *settings; // ends with a null key
    bool keeps_addresses;           // its reservations last as long as it does
    bool is_the_drivers;            // on a real GPU the driver is the pool, so `sim` can only model it
    void *(*create)(struct device *device);
    // Frees its records. The device's memory goes with the device.
    void (*destroy)(void *pool);
    // False is out of memory.
    bool (*allocate)(void *pool, const struct request *request, struct grant *grant);
    void (*free)(void *pool, struct grant grant);

    // The rest may be null.

    // Applies KEY:VALUE,... `recorded` marks what the framework itself accepted: that replaces the earlier
    // settings as it did there, and keys that the strategy does not know are passed over.
    bool (*configure)(void *pool, const char *text, bool recorded, struct error *error);
    // Gives idle memory back: of one private pool, or with 0 of the default pool and all closed ones.
    void (*trim)(void *pool, uint64_t private_pool);
    // The private pool's owner is gone.
    void (*close_private_pool)(void *pool, uint64_t private_pool);
    // Without this, a program that asks for it cannot run.
    uint64_t (*largest_free_block)(void *pool);
    // Rebuilds a segment as it was. They come from the lowest up. False where it cannot.
    bool (*restore)(void *pool, struct saved_segment *segment);
};

extern const struct strategy direct_strategy, caching_strategy, expandable_strategy, cupy_strategy,
    async_strategy, guard_strategy;

// Ends with null.
extern const struct strategy *const strategies[];

CHECKED bool strategy_named(const char *name, const struct strategy **strategy, struct error *error);

// Settings from the user. A strategy that has none refuses them.
CHECKED bool strategy_configure(const struct strategy *strategy, void *pool, const char *text,
                                struct error *error);
