// Reads Python's pickle format, protocols 2 to 5, as plain data. Nothing in the file is ever run.
#pragma once

#include <stdint.h>

#include "lib/input.h"

enum pickle_type {
    PICKLE_NONE,
    PICKLE_INTEGER, // booleans too
    PICKLE_FLOAT,
    PICKLE_TEXT,
    PICKLE_LIST, // tuples and sets too
    PICKLE_DICT,
    PICKLE_TAKEN, // a dict that a taker has; its integer is the taker's token
};

// One word, since a snapshot holds hundreds of millions: an odd integer in place, or an object's address.
// Zero is None.
typedef uint64_t pickle_value;

struct pickle;

// Keeps the items of long lists in a form of its own, as they arrive. It is offered the dicts at the start of
// each list, and the list keeps those from the first that it declines.
struct pickle_taker {
    bool (*take)(void *context, pickle_value list, pickle_value item, int64_t *token);
    void *context;
    size_t item_bytes; // the memory that each takes
};

// Leaves what follows the pickle in the input.
CHECKED bool pickle_load(struct input *input, const struct pickle_taker *taker, struct pickle **pickle,
                         struct error *error);
void pickle_free(struct pickle *pickle);
pickle_value pickle_root(const struct pickle *pickle);

// A value of another type gives 0, null or None, so that a path can be followed without a check at each step.
enum pickle_type pickle_type(pickle_value value);
int64_t pickle_integer(pickle_value value);
const char *pickle_text(pickle_value value);
size_t pickle_length(pickle_value list);
pickle_value pickle_item(pickle_value list, size_t index);
// Lists that have this in common have the same items. Short ones with the same items nearly always have.
const void *pickle_contents(pickle_value list);
pickle_value pickle_get(pickle_value dict, const char *key);
