#pragma once

#include <stddef.h>

size_t hash_bytes(const void *key, size_t size, size_t seed);
