#include "lib/hash.h"

#include <stdint.h>
#include <string.h>

#include "lib/containers.h"

static uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 32;
}

size_t hash_bytes(const void *key, size_t size, size_t seed)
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

// stb_ds's own, and its SipHash too, lose the high half of each word whose bit 31 is set. Large aligned
// addresses then collide, and a map of them takes quadratic time.
size_t stbds_hash_bytes(void *key, size_t size, size_t seed)
{
    return hash_bytes(key, size, seed);
}
