#include "report/render/html/varint_stream.h"

#include "lib/containers.h"
#include "lib/protobuf.h"

// Deflating this much at a time costs little room, and keeps the packed size known.
enum {
    BATCH = 8192
};

static void *allocate(void *context, unsigned count, unsigned size)
{
    return heap_zeroed(count, size);
}

void varint_stream_start(struct varint_stream *stream)
{
    *stream = (struct varint_stream){.deflater.zalloc = allocate};
    // With a valid level and an allocator that never returns null, it cannot fail.
    (void)deflateInit(&stream->deflater, Z_DEFAULT_COMPRESSION);
}

static void pack(struct varint_stream *stream, int flush)
{
    z_stream *deflater = &stream->deflater;
    deflater->next_in = stream->waiting;
    deflater->avail_in = (unsigned)arrlen(stream->waiting);
    do {
        deflater->next_out = arraddnptr(stream->packed, BATCH);
        deflater->avail_out = BATCH;
        (void)deflate(deflater, flush);
        arrsetlen(stream->packed, deflater->total_out);
    } while (!deflater->avail_out);
    ARRAY_CLEAR(stream->waiting);
}

void varint_stream_put(struct varint_stream *stream, uint64_t number)
{
    varint_put(&stream->waiting, number);
    if (arrlen(stream->waiting) >= BATCH)
        pack(stream, Z_PARTIAL_FLUSH);
}

void varint_stream_put_change(struct varint_stream *stream, int64_t change)
{
    varint_stream_put(stream, change < 0 ? ~((uint64_t)change << 1) : (uint64_t)change << 1);
}

uint64_t varint_stream_packed_bytes(const struct varint_stream *stream)
{
    return stream->deflater.total_out + arrlenu(stream->waiting) / 2;
}

uint64_t varint_stream_unpacked_bytes(const struct varint_stream *stream)
{
    return stream->deflater.total_in + arrlenu(stream->waiting);
}

// With no padding, which browsers do not need.
static char *base64(const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = heap_zeroed(size * 4 / 3 + 2, 1);
    for (size_t bit = 0; bit < size * 8; bit += 6) {
        unsigned pair = (unsigned)bytes[bit / 8] << 8 | (bit / 8 + 1 < size ? bytes[bit / 8 + 1] : 0);
        text[bit / 6] = digits[pair >> (10 - bit % 8) & 63];
    }
    return text;
}

void varint_stream_finish(struct varint_stream *stream, cJSON *object, const char *key)
{
    pack(stream, Z_FINISH);
    char *text = base64(stream->packed, arrlenu(stream->packed));
    json_text(object, key, text);
    free(text);
    (void)deflateEnd(&stream->deflater);
    arrfree(stream->waiting);
    arrfree(stream->packed);
}
