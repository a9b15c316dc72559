// The files that people bring by mistake.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct other_file {
    const char *what;
    const char *advice; // null where only the broad kind is known, so that an importer may yet take it
};

// Null where it is none of them. There is at least one byte.
const struct other_file *other_file_of(const uint8_t *start, size_t size);
