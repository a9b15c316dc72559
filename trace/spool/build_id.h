// The linker's hash of a binary, as a native frame carries it. It is empty where the binary has none.
#pragma once

#include <stddef.h>

struct build_id {
    char text[33];
};

static inline struct build_id build_id_of(const unsigned char *bytes, size_t size)
{
    struct build_id id = {""};
    for (size_t i = 0; i < 2 * size && i < sizeof id.text - 1; i++)
        id.text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return id;
}
