// Turns state into bytes and back. One function lists what there is to keep, and serves both ways.
// The bytes mean something only to the same build.
#pragma once

#include "lib/containers.h"
#include "trace/catalog.h"

struct keeper {
    struct catalog *catalog;
    bool loading, damaged;
    uint8_t *bytes; // a growing array
    size_t at;      // in loading
};

// Where loading runs out of bytes, the rest are zeros and the keeper is damaged.
void keep_bytes(struct keeper *keeper, void *bytes, size_t size);

// Returns `count` in saving, and the one that was saved in loading.
size_t keep_count(struct keeper *keeper, size_t count, size_t size_of_each);

// One of the catalog's texts, or null.
void keep_text(struct keeper *keeper, const char **text);

// None of these may hold a pointer.
#define KEEP(keeper, value) keep_bytes(keeper, &(value), sizeof(value))
#define KEEP_EACH(keeper, items, length, put)                                                                \
    for (size_t at_ = 0, count_ = keep_count(keeper, length(items), sizeof *(items)); at_ < count_; at_++) { \
        __typeof__(*(items)) item_ = {0};                                                                    \
        keep_bytes(keeper, (keeper)->loading ? &item_ : &(items)[at_], sizeof item_);                        \
        if ((keeper)->loading)                                                                               \
            put(items, item_);                                                                               \
    }
#define KEEP_ARRAY(keeper, array) KEEP_EACH(keeper, array, arrlenu, arrput)
#define KEEP_MAP(keeper, map) KEEP_EACH(keeper, map, hmlenu, hmputs)
