#include "lib/protobuf.h"

#include <string.h>

#include "lib/containers.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_LENGTH = 2,
};

void varint_put(uint8_t **bytes, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        arrput(*bytes, (uint8_t)(value | 0x80));
    arrput(*bytes, (uint8_t)value);
}

void protobuf_number(uint8_t **bytes, int field, uint64_t value)
{
    varint_put(bytes, (uint64_t)field << 3 | WIRE_VARINT);
    varint_put(bytes, value);
}

void protobuf_text(uint8_t **bytes, int field, const char *text)
{
    if (!text)
        return;
    size_t begun = protobuf_begin(bytes, field), length = strlen(text);
    memcpy(arraddnptr(*bytes, length), text, length);
    protobuf_end(bytes, begun);
}

size_t protobuf_begin(uint8_t **bytes, int field)
{
    varint_put(bytes, (uint64_t)field << 3 | WIRE_LENGTH);
    return arrlenu(*bytes);
}

// The length is known only now, so it is written behind the message and then moved before it.
void protobuf_end(uint8_t **bytes, size_t begun)
{
    size_t length = arrlenu(*bytes) - begun;
    varint_put(bytes, length);
    uint8_t prefix[10], *message = *bytes + begun;
    size_t width = arrlenu(*bytes) - begun - length;
    memcpy(prefix, message + length, width);
    memmove(message + width, message, length);
    memcpy(message, prefix, width);
}
