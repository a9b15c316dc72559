// Writes Protocol Buffers' wire format into a growing array of bytes.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Seven bits a byte, lowest first.
void varint_put(uint8_t **bytes, uint64_t value);

void protobuf_number(uint8_t **bytes, int field, uint64_t value);
// Null is left out.
void protobuf_text(uint8_t **bytes, int field, const char *text);

// The fields between these two calls are those of a nested message.
size_t protobuf_begin(uint8_t **bytes, int field);
void protobuf_end(uint8_t **bytes, size_t begun);
