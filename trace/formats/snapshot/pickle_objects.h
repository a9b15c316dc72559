// How a pickle's values are kept. Private to the pickle reader.
#pragma once

#include "trace/formats/snapshot/pickle.h"

struct object {
    uint32_t type : 4;
    uint32_t count : 28; // items; a dict has two for each entry
    uint32_t capacity;   // 0 where the items are not its own
    union {
        int64_t integer;
        const char *text;
        pickle_value *items;
    };
};
#define MOST_ITEMS ((1U << 28) - 1)

struct pickle {
    pickle_value root;
    uint64_t bytes; // of memory, roughly
    struct object **slabs;
    size_t spare; // objects in the last slab
    // A snapshot repeats a few strings and a few lists of frames in every entry.
    struct {
        char *key;
        pickle_value value;
    } * texts;
    struct shared_items {
        size_t key; // their hash
        size_t count;
        pickle_value *items;
    } * lists;
};

static inline struct object *object_of(pickle_value value)
{
    return value & 1 ? NULL : (struct object *)(uintptr_t)value;
}

struct pickle *pickle_create(void);
pickle_value pickle_new(struct pickle *pickle, struct object object);
pickle_value pickle_new_text(struct pickle *pickle, const char *text);
void pickle_append(struct pickle *pickle, struct object *container, const pickle_value *items, size_t count);
// Frees the dict's items, and leaves the token in its place.
void pickle_mark_taken(struct pickle *pickle, struct object *dict, int64_t token);
