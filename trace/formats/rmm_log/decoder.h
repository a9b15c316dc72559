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
