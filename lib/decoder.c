#include "lib/decoder.h"

#include <errno.h>
#include <string.h>

#include "lib/size.h"

// These converters are part of glibc itself. Its "UTF-16" is a module, which a slim system may lack, and
// adds only the letters beyond U+FFFF.
static const struct encoding {
    const char *mark, *name;
    size_t mark_size, unit;
} encodings[] = {
    {"\xff\xfe\0\0", "UCS-4LE", 4, 4}, {"\0\0\xfe\xff", "UCS-4BE", 4, 4}, {"\xff\xfe", "UNICODELITTLE", 2, 2},
    {"\xfe\xff", "UNICODEBIG", 2, 2},  {"\xef\xbb\xbf", NULL, 3, 1},      {"", NULL, 0, 1},
};

static bool start(struct decoder *decoder, struct input *input, struct error *error)
{
    const uint8_t *bytes;
    size_t size;
    if (!input_peek(input, &bytes, &size, error))
        return false;
    const struct encoding *encoding = encodings;
    while (size < encoding->mark_size || memcmp(bytes, encoding->mark, encoding->mark_size) != 0)
        encoding++;
    input_skip(input, encoding->mark_size);
    if (encoding->name && (intptr_t)(decoder->converter = iconv_open("UTF-8", encoding->name)) == -1)
        return FAIL_ERRNO(error, "cannot decode it");
    decoder->encoding = encoding;
    return true;
}

// What is no letter becomes '?'. Part of a letter waits for the rest.
static void convert(struct decoder *decoder)
{
    char *in = decoder->raw, *out = decoder->text;
    size_t room = sizeof decoder->text, unit = decoder->encoding->unit;
    while (iconv(decoder->converter, &in, &decoder->raw_size, &out, &room) == (size_t)-1 && errno == EILSEQ) {
        in += unit;
        decoder->raw_size -= unit;
        *out++ = '?';
        room--;
    }
    memmove(decoder->raw, in, decoder->raw_size);
    decoder->size = (size_t)(out - decoder->text);
}

bool decoder_fill(struct decoder *decoder, struct input *input, struct error *error)
{
    if (!decoder->encoding && !start(decoder, input, error))
        return false;
    for (size_t size = 1; size && decoder->at == decoder->size;) {
        const uint8_t *bytes;
        if (!input_peek(input, &bytes, &size, error))
            return false;
        size = MIN(size, DECODER_CHUNK - decoder->raw_size);
        decoder->at = 0;
        if (decoder->encoding->name) {
            memcpy(decoder->raw + decoder->raw_size, bytes, size);
            decoder->raw_size += size;
            convert(decoder);
        } else {
            memcpy(decoder->text, bytes, decoder->size = size);
        }
        input_skip(input, size);
    }
    return true;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder->encoding && decoder->encoding->name)
        iconv_close(decoder->converter);
}

struct text_start decoder_preview(const uint8_t *start, size_t size)
{
    struct text_start preview;
    size_t length = 0;
    for (size_t i = 0; i < size && length < sizeof preview.text - 1; i++)
        if (start[i] && start[i] < 0x80 && (length || start[i] > ' '))
            preview.text[length++] = (char)start[i];
    preview.text[length] = '\0';
    return preview;
}
