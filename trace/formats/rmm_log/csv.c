#include "trace/formats/rmm_log/csv.h"

#include <inttypes.h>

#include "lib/containers.h"
#include "lib/size.h"

#define LONGEST_LINE (64 * KIB)

// Adds bytes to the line, and says how many it took. Zeros are no text: a crash or a log rotation leaves runs
// of them, and they are all that sets unmarked UTF-16 apart from ASCII.
static size_t extend_line(struct csv *csv, const char *bytes, size_t size, size_t *length)
{
    char *out = csv->line + *length;
    size_t at = 0;
    while (at < size && csv->unfinished) {
        uint8_t byte = (uint8_t)bytes[at++];
        if (byte > '\r' || (byte && byte != '\r' && byte != '\n')) {
            *out++ = (char)byte;
        } else if (byte) {
            csv->unfinished = byte == '\n' && csv->after_return && out == csv->line;
            csv->after_return = byte == '\r';
        }
    }
    *length = (size_t)(out - csv->line);
    return at;
}

bool csv_read_line(struct csv *csv, bool *more, struct error *error)
{
    if (!csv->line) {
        csv->line = heap_resize(NULL, LONGEST_LINE + 1);
        csv->cells = heap_resize(NULL, LONGEST_LINE + 1);
    }
    csv->line_number++;
    csv->unfinished = true;
    struct decoder *decoder = &csv->decoder;
    size_t length = 0, size = 1;
    for (size_t room = LONGEST_LINE; csv->unfinished && size;) {
        if (!room)
            return FAIL(error, "line %" PRIu64 " is longer than %s", csv->line_number,
                        size_text(LONGEST_LINE).text);
        if (!decoder_fill(decoder, csv->input, error))
            return false;
        size = decoder->size - decoder->at;
        size_t taken = extend_line(csv, decoder->text + decoder->at, MIN(size, room), &length);
        decoder->at += taken;
        room -= taken;
    }
    csv->line[length] = '\0';
    *more = length || !csv->unfinished;
    return true;
}

static bool is_space(char letter, char separator)
{
    return (letter == ' ' || letter == '\t') && letter != separator;
}

bool csv_split(struct csv *csv, char separator)
{
    ARRAY_CLEAR(csv->fields);
    char *out = csv->cells;
    bool quoted = false;
    for (const char *at = csv->line;; at++) {
        char *field = out;
        for (; *at && (quoted || *at != separator); at++) {
            if (*at == '"' && !(quoted && at[1] == '"'))
                quoted = !quoted;
            else if (*at == '"')
                *out++ = *at++;
            else if (out > field || !is_space(*at, separator))
                *out++ = *at;
        }
        while (out > field && is_space(out[-1], separator))
            out--;
        *out++ = '\0';
        arrput(csv->fields, field);
        if (!*at)
            break;
    }
    while (arrlen(csv->fields) && !*arrlast(csv->fields))
        (void)arrpop(csv->fields);
    return !quoted;
}

void csv_free(struct csv *csv)
{
    decoder_free(&csv->decoder);
    free(csv->line);
    free(csv->cells);
    arrfree(csv->fields);
}
