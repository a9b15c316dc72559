#include "trace/model/source_text.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "lib/text.h"

enum {
    DEEPEST_STRING = 16,
    LONGEST_RAW_DELIMITER = 16,
};

// The word that ends just before `at`: a string's prefix, or a number with a separator in it.
static const char *word_before(const char *text, const char *at)
{
    while (at > text && (isalnum((unsigned char)at[-1]) || at[-1] == '_'))
        at--;
    return at;
}

static const char *line_end(const char *at)
{
    return at + strcspn(at, "\n");
}

static size_t quote_length(const char *at, enum language language)
{
    return language == LANGUAGE_PYTHON && at[1] == *at && at[2] == *at ? 3 : 1;
}

static const char *raw_string_end(const char *quote)
{
    char closing[LONGEST_RAW_DELIMITER + 3] = "";
    text_append(closing, sizeof closing, ")%.*s\"", (int)strcspn(quote + 1, "("), quote + 1);
    const char *end = strstr(quote, closing);
    return end ? end + strlen(closing) : quote + strlen(quote);
}

// Just past the string that opens at `quote`.
// NOLINTNEXTLINE(misc-no-recursion): at most DEEPEST_STRING deep
static const char *string_end(const char *text, const char *quote, enum language language, int depth)
{
    const char *prefix = word_before(text, quote);
    if (language == LANGUAGE_C && *quote == '"' && quote > prefix && quote[-1] == 'R')
        return raw_string_end(quote);
    bool formats = false;
    for (const char *letter = prefix; language == LANGUAGE_PYTHON && quote - prefix <= 2 && letter < quote;
         letter++)
        formats |= strspn(prefix, "fFtTrR") == (size_t)(quote - prefix) && tolower(*letter) != 'r';
    size_t length = quote_length(quote, language);
    const char *at = quote + length;
    for (int braces = 0; *at && (*at != '\n' || length > 1 || braces); at++) {
        if (*at == '\\' && at[1] && (!formats || at[1] != '{'))
            at += 1 + (at[1] == '\r' && at[2] == '\n');
        else if (!braces && !strncmp(at, quote, length))
            return at + length;
        else if (formats && !braces && text_starts(at, "{{"))
            at++;
        else if (formats && (*at == '{' || (*at == '}' && braces)))
            braces += *at == '{' ? 1 : -1;
        else if (braces && (*at == '"' || *at == '\'') && depth < DEEPEST_STRING)
            at = string_end(text, at, language, depth + 1) - 1;
    }
    return at;
}

// Just past the comment that opens here, or null.
static const char *comment_end(const char *at, enum language language)
{
    if (language == LANGUAGE_PYTHON)
        return *at == '#' ? line_end(at) : NULL;
    if (text_starts(at, "/*")) {
        const char *end = strstr(at + 2, "*/");
        return end ? end + 2 : at + strlen(at);
    }
    if (!text_starts(at, "//"))
        return NULL;
    for (at = line_end(at); *at && at[at[-1] == '\r' ? -2 : -1] == '\\';)
        at = line_end(at + 1);
    return at;
}

static char *copy_line_breaks(char *out, const char *from, const char *end)
{
    for (; from < end; from++)
        if (*from == '\n')
            *out++ = '\n';
    return out;
}

// A lone quote grows to five characters.
size_t source_blanked_size(const char *text)
{
    return 5 * strlen(text) + 1;
}

void source_blank(const char *text, enum language language, char *blanked)
{
    for (const char *at = text, *end; *at; at = end) {
        bool separator =
            language == LANGUAGE_C && *at == '\'' && isdigit((unsigned char)*word_before(text, at));
        if ((end = comment_end(at, language))) {
            blanked = copy_line_breaks(blanked, at, end);
        } else if (*at == '"' || (*at == '\'' && !separator)) {
            end = string_end(text, at, language, 0);
            *blanked++ = *at;
            blanked = copy_line_breaks(stpcpy(blanked, "..."), at, end);
            *blanked++ = *at;
        } else {
            *blanked++ = (char)(*at == '\t' || *at == '\r' ? ' ' : *at);
            end = at + 1;
        }
    }
    *blanked = '\0';
}
