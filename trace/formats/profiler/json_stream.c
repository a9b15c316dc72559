#include "trace/formats/profiler/json_stream.h"

#include <ctype.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/decoder.h"
#include "lib/size.h"
#include "lib/text.h"

#define LONGEST_PART MIB // the rest of a longer one is dropped

struct stream {
    struct decoder decoder;
    struct input *input;
    json_taker *take;
    void *context;
    struct error *error;
    int byte; // the next one
    uint64_t line;
    char *text;
};

static inline bool advance(struct stream *stream)
{
    stream->line += stream->byte == '\n';
    return decoder_next(&stream->decoder, stream->input, &stream->byte, stream->error);
}

static bool skip_spaces(struct stream *stream)
{
    while (isspace(stream->byte) || !stream->byte)
        if (!advance(stream))
            return false;
    return true;
}

static bool unexpected(struct stream *stream)
{
    return FAIL(stream->error, "its JSON is %s at line %s", stream->byte == EOF ? "cut short" : "damaged",
                count_text(stream->line).text);
}

static bool expect(struct stream *stream, int mark)
{
    return (stream->byte == mark || unexpected(stream)) && advance(stream) && skip_spaces(stream);
}

// Takes a key or a value, up to the punctuation after it.
static bool cut(struct stream *stream)
{
    ARRAY_CLEAR(stream->text);
    bool quoted = false, escaped = false;
    for (uint64_t depth = 0;;) {
        int byte = stream->byte;
        if (byte == EOF)
            return unexpected(stream);
        if (quoted) {
            // The profiler does not escape every name. No string has a line's end, so that ends the harm.
            quoted = byte != '\n' && (escaped || byte != '"');
            escaped = quoted && !escaped && byte == '\\';
        } else if (!depth && (byte == ',' || byte == ':' || byte == ']' || byte == '}')) {
            arrput(stream->text, '\0');
            return true;
        } else {
            quoted = byte == '"';
            depth += byte == '{' || byte == '[';
            depth -= byte == '}' || byte == ']';
        }
        if (arrlenu(stream->text) < LONGEST_PART && (quoted || byte > ' '))
            arrput(stream->text, (char)byte);
        if (!advance(stream))
            return false;
    }
}

static bool read_value(struct stream *stream, const char *key)
{
    uint64_t line = stream->line;
    return cut(stream) &&
           stream->take(stream->context, (struct json_part){key, stream->text, line}, stream->error);
}

static bool read_array(struct stream *stream)
{
    if (!expect(stream, '['))
        return false;
    while (stream->byte != ']')
        if (!read_value(stream, NULL) || (stream->byte != ']' && !expect(stream, ',')))
            return false;
    return expect(stream, ']');
}

static bool read_object(struct stream *stream, const char *array_key)
{
    if (!expect(stream, '{'))
        return false;
    while (stream->byte != '}') {
        char key[64] = "";
        if (!cut(stream) || !expect(stream, ':'))
            return false;
        sscanf(stream->text, "\"%63[^\"]", key);
        if (!(text_equal(key, array_key) ? read_array(stream) : read_value(stream, key)) ||
            (stream->byte != '}' && !expect(stream, ',')))
            return false;
    }
    return expect(stream, '}');
}

bool json_stream_read(struct input *input, const char *array_key, json_taker *take, void *context,
                      struct error *error)
{
    struct stream stream = {
        .input = input, .take = take, .context = context, .error = error, .byte = ' ', .line = 1};
    bool ok = skip_spaces(&stream) &&
              (stream.byte == '[' ? read_array(&stream) : read_object(&stream, array_key)) &&
              (stream.byte == EOF ||
               FAIL(error, "more follows its JSON at line %s; give each trace a file of its own",
                    count_text(stream.line).text));
    decoder_free(&stream.decoder);
    arrfree(stream.text);
    return ok;
}
