// The text of a file as UTF-8. A byte-order mark names its encoding; with none, its bytes stay as they are.
#pragma once

#include <iconv.h>

#include "lib/input.h"

enum {
    DECODER_CHUNK = 4096
};

struct decoder {
    const struct encoding *encoding; // null until the first read
    iconv_t converter;
    char raw[DECODER_CHUNK], text[2 * DECODER_CHUNK];
    size_t raw_size, at, size; // text[at] to text[size - 1] have not been taken
};

// Makes sure of text that has not been taken. There is none at the end of the file.
CHECKED bool decoder_fill(struct decoder *decoder, struct input *input, struct error *error);
void decoder_free(struct decoder *decoder);

// Takes one byte of the text, or EOF.
CHECKED static inline bool decoder_next(struct decoder *decoder, struct input *input, int *byte,
                                        struct error *error)
{
    if (decoder->at == decoder->size && !decoder_fill(decoder, input, error))
        return false;
    *byte = decoder->at < decoder->size ? (unsigned char)decoder->text[decoder->at++] : EOF;
    return true;
}

// The start of a file as far as it is ASCII, in any of these encodings, to know the file's kind by.
struct text_start {
    char text[16384];
};

struct text_start decoder_preview(const uint8_t *start, size_t size);
