// Makes real handles of CUDA's libraries. A library is found by the name in our own table, never by a path
// from a trace.
#pragma once

#include "trace/model/libraries.h"

struct real_creator {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
};

// False where the entry point needs arguments that a trace does not keep, or its library cannot be found.
bool real_creator_find(const char *library, const char *entry, struct real_creator *creator);
