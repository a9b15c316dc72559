// A run of numbers for the page: each a varint, deflated together, and written in base64.
#pragma once

#include <stdint.h>
#include <zlib.h>

#include "report/render/json.h"

// It must stay where it is once started.
struct varint_stream {
    z_stream deflater;
    uint8_t *waiting, *packed; // growing arrays
};

void varint_stream_start(struct varint_stream *stream);
void varint_stream_put(struct varint_stream *stream, uint64_t number);
// 0, -1, 1, -2 ... as 0, 1, 2, 3 ...
void varint_stream_put_change(struct varint_stream *stream, int64_t change);

uint64_t varint_stream_packed_bytes(const struct varint_stream *stream);
uint64_t varint_stream_unpacked_bytes(const struct varint_stream *stream);

// Adds the numbers to the object, and frees the stream.
void varint_stream_finish(struct varint_stream *stream, cJSON *object, const char *key);
