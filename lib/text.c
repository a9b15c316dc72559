#include "lib/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool text_equal(const char *a, const char *b)
{
    return a == b || (a && b && !strcmp(a, b));
}

bool text_starts(const char *text, const char *prefix)
{
    return text && !strncmp(text, prefix, strlen(prefix));
}

bool text_ends(const char *text, const char *suffix)
{
    return text && strlen(text) >= strlen(suffix) && !strcmp(text + strlen(text) - strlen(suffix), suffix);
}

bool text_has(const char *text, const char *part)
{
    return text && strstr(text, part);
}

bool text_starts_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts(text, *prefixes))
        prefixes++;
    return *prefixes;
}

bool text_has_any(const char *text, const char *const *parts)
{
    while (*parts && !text_has(text, *parts))
        parts++;
    return *parts;
}

int text_index(const char *text, const char *const *names, int count)
{
    int index = 0;
    while (index < count && !text_equal(text, names[index]))
        index++;
    return index;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}

// The length of the printable UTF-8 character at `at`, or 0.
static int printable_length(const unsigned char *at)
{
    if (*at < 0x80)
        return *at >= ' ' && *at != 0x7f;
    if (*at < 0xc2 || *at > 0xf4)
        return 0;
    int length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    unsigned point = *at & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    unsigned lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    // These break a line or reverse the text around them, and the last two are not allowed in XML.
    bool unruly = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069) ||
                  point == 0xfffe || point == 0xffff;
    return point >= lowest && point <= 0x10ffff && !surrogate && !unruly ? length : 0;
}

char *text_clean(char *text)
{
    for (char *at = text; at && *at;) {
        int length = printable_length((const unsigned char *)at);
        if (!length)
            *at = '?';
        at += length ? length : 1;
    }
    return text;
}

struct shell_word text_shell_word(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    static const char apostrophe[] = "'\\''";
    const char *quote = *text && !text[strspn(text, plain)] ? "" : "'";
    struct shell_word word;
    char *end = stpcpy(word.text, quote);
    // One that is cut short still has room for its closing quote.
    for (; *text && end + sizeof apostrophe < word.text + sizeof word.text; text++)
        end = stpcpy(end, *text == '\'' ? apostrophe : (char[]){*text, '\0'});
    stpcpy(end, quote);
    text_clean(word.text);
    return word;
}
