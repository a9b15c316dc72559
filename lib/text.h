#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/error.h"

// Null equals only null, and starts with, ends with and holds nothing.
bool text_equal(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
bool text_has(const char *text, const char *part);

// The lists end with null.
bool text_starts_any(const char *text, const char *const *prefixes);
bool text_has_any(const char *text, const char *const *parts);

// Where the text is among `count` names, or `count`.
int text_index(const char *text, const char *const *names, int count);

const char *path_name(const char *path);

// Appends to a string in a buffer of `size` bytes, and cuts it short where it would not fit.
void text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);

// Returned by value, so that it can be a printf argument.
struct shell_word {
    char text[4096];
};

// The text as one word of a shell command, quoted where it must be, and safe to print.
struct shell_word text_shell_word(const char *text);

// Replaces control characters and broken UTF-8 with '?', so that foreign text is safe to print.
char *text_clean(char *text);
