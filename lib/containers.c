#include "lib/containers.h"

#include <stdint.h>
#include <string.h>

static uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 32;
}

// stb_ds's own hash loses the high half of each word whose bit 31 is set. Large aligned addresses then
// collide, and a map of them takes quadratic time.
size_t stbds_hash_bytes(void *key, size_t size, size_t seed)
{
    const char *bytes = key;
    uint64_t hash = seed, word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)bytes[size - 1];
    return word ? mix(hash ^ word) : hash;
}

// It has no hook for another, so this renames its definition, which it tells from a call by the first word.
// clang-format off
#define stbds_hash_bytes(first, ...) STARTING_WITH_##first, __VA_ARGS__)
#define STARTING_WITH_void stbds_unused_hash(void
#define STARTING_WITH_key stbds_hash_bytes(key
// clang-format on

size_t stbds_unused_hash(void *key, size_t size, size_t seed);

// Each new map changes one global seed, so each thread needs its own. The macro goes after its first use,
// which is the seed's definition.
#pragma push_macro("stbds_hash_seed")
#define stbds_hash_seed _Thread_local stbds_hash_seed _Pragma("pop_macro(\"stbds_hash_seed\")")

#define STB_DS_IMPLEMENTATION
#include <stb/stb_ds.h>
