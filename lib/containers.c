// Threads that each start a map race for its seed, and any seed will do: a map keeps its items in an order
// that does not depend on it.
#include "lib/containers.h"

#include "lib/hash.h"

// The linker prefers the one in hash.c, but takes that file from our archive only if something names it.
#pragma weak stbds_hash_bytes
__attribute__((used)) static __typeof__(hash_bytes) *const linked = hash_bytes;

#define STB_DS_IMPLEMENTATION
#include <stb/stb_ds.h>
