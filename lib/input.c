#include "lib/input.h"

#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "lib/heap.h"
#include "lib/progress.h"
#include "lib/size.h"

enum {
    BUFFER_SIZE = 1 << 16,
    // Real snapshots unpack to between 5 and 60 times their size.
    MOST_EXPANSION = 200,
};
#define EXPANSION_ALLOWANCE (32 * MIB)
#define WINDOW_BITS 28
#define LARGEST_WINDOW (UINT64_C(1) << WINDOW_BITS)

struct buffer {
    size_t at, size;
    uint8_t bytes[BUFFER_SIZE];
};

struct input {
    FILE *file;
    // Moves some bytes from `packed` to `plain`.
    bool (*unpack)(struct input *input, struct error *error);
    bool may_end; // the packed data could end here
    unsigned most_expansion;
    uint64_t file_size; // 0 for a pipe
    uint64_t packed_total, plain_total;
    z_stream gzip;
    lzma_stream xz;
    ZSTD_DStream *zstd;
    struct buffer packed, plain;
};

static bool no_memory(struct error *error)
{
    return FAIL_MACHINE(error, "there is no memory to unpack it");
}

static bool cannot_unpack(bool exhausted, bool window_too_large, struct error *error)
{
    if (window_too_large)
        return FAIL(error, "it is packed with a window of over %s; unpack it first",
                    size_text(LARGEST_WINDOW).text);
    return exhausted ? no_memory(error) : FAIL(error, "the compressed data is damaged");
}

static bool copy_plain(struct input *input, struct error *error)
{
    input->plain.size = input->packed.size - input->packed.at;
    memcpy(input->plain.bytes, input->packed.bytes + input->packed.at, input->plain.size);
    input->packed.at = input->packed.size;
    input->may_end = true;
    return true;
}

static bool unpack_gzip(struct input *input, struct error *error)
{
    z_stream *stream = &input->gzip;
    stream->next_in = input->packed.bytes + input->packed.at;
    stream->avail_in = (uInt)(input->packed.size - input->packed.at);
    stream->next_out = input->plain.bytes;
    stream->avail_out = BUFFER_SIZE;
    int status = inflate(stream, Z_NO_FLUSH);
    input->packed.at = input->packed.size - stream->avail_in;
    input->plain.size = BUFFER_SIZE - stream->avail_out;
    input->may_end = status == Z_STREAM_END;
    if (input->may_end)
        status = inflateReset(stream);
    return status == Z_OK || status == Z_BUF_ERROR || cannot_unpack(status == Z_MEM_ERROR, false, error);
}

static bool unpack_xz(struct input *input, struct error *error)
{
    lzma_stream *stream = &input->xz;
    stream->next_in = input->packed.bytes + input->packed.at;
    stream->avail_in = input->packed.size - input->packed.at;
    stream->next_out = input->plain.bytes;
    stream->avail_out = BUFFER_SIZE;
    lzma_ret status = lzma_code(stream, stream->avail_in ? LZMA_RUN : LZMA_FINISH);
    input->packed.at = input->packed.size - stream->avail_in;
    input->plain.size = BUFFER_SIZE - stream->avail_out;
    input->may_end = status == LZMA_STREAM_END;
    return input->may_end || status == LZMA_OK || status == LZMA_BUF_ERROR ||
           cannot_unpack(status == LZMA_MEM_ERROR, status == LZMA_MEMLIMIT_ERROR, error);
}

static bool unpack_zstd(struct input *input, struct error *error)
{
    ZSTD_inBuffer from = {input->packed.bytes, input->packed.size, input->packed.at};
    ZSTD_outBuffer to = {input->plain.bytes, BUFFER_SIZE, 0};
    size_t status = ZSTD_decompressStream(input->zstd, &to, &from);
    input->packed.at = from.pos;
    input->plain.size = to.pos;
    input->may_end = status == 0;
    ZSTD_ErrorCode code = ZSTD_getErrorCode(status);
    return code == ZSTD_error_no_error ||
           cannot_unpack(code == ZSTD_error_memory_allocation,
                         code == ZSTD_error_frameParameter_windowTooLarge, error);
}

static bool read_packed(struct input *input, struct error *error)
{
    if (input->packed.at < input->packed.size)
        return true;
    input->packed.at = 0;
    input->packed.size = fread(input->packed.bytes, 1, BUFFER_SIZE, input->file);
    input->packed_total += input->packed.size;
    progress_note("reading the file", input->packed_total, input->file_size);
    return !ferror(input->file) || FAIL_ERRNO(error, "cannot be read");
}

static bool starts_with(const struct buffer *buffer, const char *magic)
{
    return buffer->size >= strlen(magic) && !memcmp(buffer->bytes, magic, strlen(magic));
}

static bool choose_unpacker(struct input *input, struct error *error)
{
    bool started = true;
    if (starts_with(&input->packed, "\x1f\x8b")) {
        input->unpack = unpack_gzip;
        started = inflateInit2(&input->gzip, 16 + MAX_WBITS) == Z_OK;
    } else if (starts_with(&input->packed, "\3757zXZ")) {
        input->unpack = unpack_xz;
        started = lzma_stream_decoder(&input->xz, LARGEST_WINDOW + MIB, LZMA_CONCATENATED) == LZMA_OK;
    } else if (starts_with(&input->packed, "\x28\xb5\x2f\xfd") || starts_with(&input->packed, "P*M\x18")) {
        // The second is a frame to skip, which pzstd starts with.
        input->unpack = unpack_zstd;
        input->zstd = ZSTD_createDStream();
        started = input->zstd &&
                  !ZSTD_isError(ZSTD_DCtx_setParameter(input->zstd, ZSTD_d_windowLogMax, WINDOW_BITS));
    } else {
        input->unpack = copy_plain;
    }
    return started || no_memory(error);
}

bool input_open(const char *path, struct input **input, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_ERRNO(error, "cannot read %s", path);
    return input_adopt(file, input, error) || FAIL_WITHIN(error, "%s", path);
}

bool input_adopt(FILE *file, struct input **input, struct error *error)
{
    *input = HEAP_NEW(struct input);
    (*input)->file = file;
    struct stat status;
    (*input)->file_size = fstat(fileno(file), &status) == 0 ? (uint64_t)status.st_size : 0;
    (*input)->most_expansion = MOST_EXPANSION;
    if (read_packed(*input, error) && choose_unpacker(*input, error))
        return true;
    input_close(*input);
    return false;
}

void input_close(struct input *input)
{
    inflateEnd(&input->gzip);
    lzma_end(&input->xz);
    ZSTD_freeDStream(input->zstd);
    fclose(input->file);
    free(input);
}

bool input_is_plain_file(const struct input *input)
{
    struct stat status;
    return input->unpack == copy_plain && fstat(fileno(input->file), &status) == 0 && S_ISREG(status.st_mode);
}

void input_limit_expansion(struct input *input, unsigned times)
{
    input->most_expansion = times;
}

bool input_outgrown(const struct input *input, uint64_t amount, uint64_t allowance, unsigned times)
{
    return amount > allowance + input->packed_total * times;
}

static bool refill(struct input *input, struct error *error)
{
    input->plain.at = input->plain.size = 0;
    while (!input->plain.size) {
        if (!read_packed(input, error))
            return false;
        bool starved = !input->packed.size;
        if (starved && input->may_end)
            return true;
        if (!input->unpack(input, error))
            return false;
        if (starved && !input->plain.size && !input->may_end)
            return FAIL(error, "the compressed data is cut short");
    }
    input->plain_total += input->plain.size;
    if (input_outgrown(input, input->plain_total, EXPANSION_ALLOWANCE, input->most_expansion))
        return FAIL_BOMB(error, input->most_expansion);
    return true;
}

bool input_peek(struct input *input, const uint8_t **bytes, size_t *size, struct error *error)
{
    if (input->plain.at == input->plain.size && !refill(input, error))
        return false;
    *bytes = input->plain.bytes + input->plain.at;
    *size = input->plain.size - input->plain.at;
    return true;
}

bool input_need(struct input *input, const uint8_t **bytes, size_t *size, struct error *error)
{
    return input_peek(input, bytes, size, error) &&
           (*size || FAIL(error, "it is cut short after %s bytes", count_text(input->plain_total).text));
}

void input_skip(struct input *input, size_t size)
{
    input->plain.at += size;
}

bool input_read(struct input *input, void *out, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        const uint8_t *bytes;
        size_t available;
        if (!input_need(input, &bytes, &available, error))
            return false;
        size_t taken = MIN(available, size - done);
        memcpy((uint8_t *)out + done, bytes, taken);
        input->plain.at += taken;
        done += taken;
    }
    return true;
}

bool input_finish(struct input *input, struct error *error)
{
    return refill(input, error);
}

uint64_t input_offset(const struct input *input)
{
    return input->plain_total - (input->plain.size - input->plain.at);
}
