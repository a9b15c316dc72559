// A file read from start to end, unpacked on the way if it is gzip, xz or zstd.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "lib/error.h"

struct input;

// Of these, only input_open names the file in its error.
CHECKED bool input_open(const char *path, struct input **input, struct error *error);
// Takes the file over, even where it fails.
CHECKED bool input_adopt(FILE *file, struct input **input, struct error *error);
void input_close(struct input *input);

// Whether it is a regular file and is not packed, so that others can read it in place.
bool input_is_plain_file(const struct input *input);

// Shows the bytes that come next without taking them. None are left where *size is 0.
CHECKED bool input_peek(struct input *input, const uint8_t **bytes, size_t *size, struct error *error);

// The same, but fails where none are left.
CHECKED bool input_need(struct input *input, const uint8_t **bytes, size_t *size, struct error *error);

// Takes some of the bytes that were shown.
void input_skip(struct input *input, size_t size);

// Fails where the file ends first.
CHECKED bool input_read(struct input *input, void *out, size_t size, struct error *error);

// Call after the last read, so that the unpacker reaches its checksum.
CHECKED bool input_finish(struct input *input, struct error *error);

// Tightens the limit that tells a compression bomb, for a format that packs less well than a pickle.
void input_limit_expansion(struct input *input, unsigned times);

// Whether `amount` is over the allowance plus so many times the bytes read from the file itself.
bool input_outgrown(const struct input *input, uint64_t amount, uint64_t allowance, unsigned times);

// How many unpacked bytes have been taken.
uint64_t input_offset(const struct input *input);

#define FAIL_BOMB(error, times)                                                                                \
    FAIL(                                                                                                      \
        error,                                                                                                 \
        "it unpacks to over %u times its size, as a compression bomb does; if it is genuine, unpack it first", \
        (unsigned)(times))
