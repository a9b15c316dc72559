#include "report/render/html/packer.h"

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

void packer_start(struct packer *packer)
{
    *packer = (struct packer){.deflater.zalloc = allocate};
    // With a valid level and an allocator that never returns null, it cannot fail.
    (void)deflateInit(&packer->deflater, Z_DEFAULT_COMPRESSION);
}

static void pack(struct packer *packer, int flush)
{
    z_stream *deflater = &packer->deflater;
    deflater->next_in = packer->waiting;
    deflater->avail_in = (unsigned)arrlen(packer->waiting);
    do {
        deflater->next_out = arraddnptr(packer->packed, BATCH);
        deflater->avail_out = BATCH;
        (void)deflate(deflater, flush);
        arrsetlen(packer->packed, deflater->total_out);
    } while (!deflater->avail_out);
    ARRAY_CLEAR(packer->waiting);
}

void packer_put(struct packer *packer, uint64_t number)
{
    varint_put(&packer->waiting, number);
    if (arrlen(packer->waiting) >= BATCH)
        pack(packer, Z_PARTIAL_FLUSH);
}

void packer_put_change(struct packer *packer, int64_t change)
{
    packer_put(packer, change < 0 ? ~((uint64_t)change << 1) : (uint64_t)change << 1);
}

uint64_t packer_packed_bytes(const struct packer *packer)
{
    return packer->deflater.total_out + arrlenu(packer->waiting) / 2;
}

uint64_t packer_unpacked_bytes(const struct packer *packer)
{
    return packer->deflater.total_in + arrlenu(packer->waiting);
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

void packer_finish(struct packer *packer, cJSON *object, const char *key)
{
    pack(packer, Z_FINISH);
    char *text = base64(packer->packed, arrlenu(packer->packed));
    json_text(object, key, text);
    free(text);
    (void)deflateEnd(&packer->deflater);
    arrfree(packer->waiting);
    arrfree(packer->packed);
}
