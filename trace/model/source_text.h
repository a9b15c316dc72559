// Source code as a trace stores it. Strings and comments can hold secrets, so they are blanked.
#pragma once

#include <stddef.h>

enum language {
    LANGUAGE_PYTHON,
    LANGUAGE_C, // and C++ and CUDA
};

size_t source_blanked_size(const char *text);

// Drops comments and turns the inside of each string into "...". Every line keeps its number. It takes a
// whole file, since a line may lie inside a string.
void source_blank(const char *text, enum language language, char *blanked);
