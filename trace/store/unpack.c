// A trace that is packed, or comes through a pipe, cannot be read in place.
#include <stdio.h>
#include <string.h>

#include "lib/size.h"
#include "trace/store/database.h"
#include "trace/store/reader.h"
#include "trace/store/upgrade.h"

// SQLite's file header, whose numbers are big-endian.
#define MAGIC "SQLite format 3"
enum {
    PAGE_SIZE_AT = 16,
    JOURNAL_KINDS_AT = 18,
    PAGE_COUNT_AT = 28,
    VERSION_AT = 60,
    APPLICATION_AT = 68,
};

// Real traces unpack to under 20 times their size.
#define MOST_EXPANSION 100

bool trace_recognises(const uint8_t *start, size_t size)
{
    return size >= sizeof MAGIC && !memcmp(start, MAGIC, sizeof MAGIC);
}

static uint32_t number_at(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

// Stops at the size that the header states, so that what follows a trace cannot fill the disk.
static bool copy_pages(struct input *input, const uint8_t *header, FILE *out, struct error *error)
{
    uint64_t page_size = number_at(header + PAGE_SIZE_AT, 2);
    uint64_t left = sub_saturating(
        (page_size == 1 ? 65536 : page_size) * number_at(header + PAGE_COUNT_AT, 4), SQLITE_HEADER_SIZE);
    fwrite(header, SQLITE_HEADER_SIZE, 1, out);
    uint8_t buffer[1 << 16];
    for (size_t size; left && !ferror(out); left -= size) {
        size = MIN(left, sizeof buffer);
        if (!input_read(input, buffer, size, error))
            return false;
        fwrite(buffer, size, 1, out);
    }
    return input_finish(input, error);
}

bool trace_unpack(struct input *input, const char *name, const char *path, struct error *error)
{
    input_limit_expansion(input, MOST_EXPANSION);
    uint8_t header[SQLITE_HEADER_SIZE];
    if (!input_read(input, header, sizeof header, error))
        return FAIL_WITHIN(error, "%s", name);
    if (!format_check(&todays_format, name, number_at(header + APPLICATION_AT, 4),
                      number_at(header + VERSION_AT, 4), error))
        return false;
    // A user's tool may have switched it to WAL, which a copy in memory cannot use.
    header[JOURNAL_KINDS_AT] = header[JOURNAL_KINDS_AT + 1] = 1;
    FILE *out = fopen(path, "wxe");
    bool read = !out || copy_pages(input, header, out, error);
    bool written = out && !ferror(out);
    written &= out && fclose(out) == 0;
    if (!read)
        return FAIL_WITHIN(error, "%s", name);
    return written || FAIL_ERRNO(error, "%s: cannot unpack it to %s", name, path);
}
