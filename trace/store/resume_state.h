// Turns state into bytes and back. One function lists what there is to keep, and serves both ways.
#pragma once

#include "lib/containers.h"
#include "trace/model/catalog.h"

struct resume_state {
    struct catalog *catalog;
    bool loading, damaged;
    int version;    // what a version added is kept only from that one on
    uint8_t *bytes; // a growing array
    size_t at;      // in loading
};

// Where loading runs out of bytes, the rest are zeros and the state is damaged.
void serialize_bytes(struct resume_state *resume, void *bytes, size_t size);

// Returns `count` in saving, and the one that was saved in loading.
size_t serialize_count(struct resume_state *resume, size_t count, size_t size_of_each);

// One of the catalog's texts, or null.
void serialize_text(struct resume_state *resume, const char **text);

// Comes first, and sets `version`. State of an unknown one is damaged.
void serialize_version(struct resume_state *resume);

// None of these may hold a pointer.
#define SERIALIZE(resume, value) serialize_bytes(resume, &(value), sizeof(value))
#define SERIALIZE_EACH(resume, items, length, put)                                                           \
    for (size_t at_ = 0, count_ = serialize_count(resume, length(items), sizeof *(items)); at_ < count_;     \
         at_++) {                                                                                            \
        __typeof__(*(items)) item_ = {0};                                                                    \
        serialize_bytes(resume, (resume)->loading ? &item_ : &(items)[at_], sizeof item_);                   \
        if ((resume)->loading)                                                                               \
            put(items, item_);                                                                               \
    }
#define SERIALIZE_ARRAY(resume, array) SERIALIZE_EACH(resume, array, arrlenu, arrput)
#define SERIALIZE_MAP(resume, map) SERIALIZE_EACH(resume, map, hmlenu, hmputs)
