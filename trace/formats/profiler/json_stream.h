// Cuts a JSON document of any size into parts that are small enough for a parser. It checks only the
// punctuation between them, so one malformed part spoils no other.
#pragma once

#include "lib/input.h"

struct json_part {
    const char *key; // of the outermost object's member; null for an item of the long array
    const char *text;
    uint64_t line;
};

typedef bool json_taker(void *context, struct json_part part, struct error *error);

// The long array is the member with this key, or else the whole document.
CHECKED bool json_stream_read(struct input *input, const char *array_key, json_taker *take, void *context,
                              struct error *error);
