#include "report/render/document.h"

#include <ctype.h>
#include <stdarg.h>
#include <unistd.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

struct sentence {
    char text[2400];
};

#define FORMAT_INTO(sentence, format)                                                                        \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        vsnprintf((sentence).text, sizeof(sentence).text, format, arguments);                                \
        va_end(arguments);                                                                                   \
        text_clean((sentence).text);                                                                         \
    } while (0)

struct document document_on_terminal(FILE *out)
{
    const char *refusal = getenv("NO_COLOR");
    return (struct document){out, .colour = isatty(fileno(out)) && !(refusal && *refusal) &&
                                            !text_equal(getenv("TERM"), "dumb")};
}

static bool is_alphanumeric(char letter)
{
    return isalnum((unsigned char)letter);
}

// Whether Markdown would take this character for more than itself: emphasis, code, a link, a cell's end,
// mathematics, or at the start a list, a rule or a heading.
static bool is_markup(const char *text, const char *at)
{
    bool starts = at == text + strspn(text, "0123456789") && !is_alphanumeric(at[1]);
    switch (*at) {
    case '_':
        return at == text || !is_alphanumeric(at[-1]) || !is_alphanumeric(at[1]);
    case ':':
        return at[1] == '/';
    case '.':
        return starts || (at - text >= 3 && !strncasecmp(at - 3, "www", 3));
    case '-':
    case '+':
    case '=':
    case ')':
        return starts;
    default:
        return strchr("\\`*[]|~#$", *at);
    }
}

static void put_markdown(FILE *out, const char *text)
{
    text += strspn(text, " ");
    for (const char *at = text; *at; at++) {
        if (*at == '<' || *at == '>' || *at == '&')
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
        else
            fprintf(out, "%s%c", is_markup(text, at) ? "\\" : "", *at);
        // No escape keeps a forge from making a mention or a reference of these, but a word joiner does.
        if ((*at == '@' || *at == '#') && is_alphanumeric(at[1]))
            fputs("&#8288;", out);
    }
}

static void put(const struct document *document, const char *text)
{
    if (document->markdown)
        put_markdown(document->out, text);
    else
        fputs(text, document->out);
}

// Markdown's blocks each end with a blank line, which a list gets only when the next begins.
static void end_list(struct document *document)
{
    if (document->markdown && document->in_list)
        fputc('\n', document->out);
    document->in_list = false;
}

void document_gap(struct document *document)
{
    if (!document->markdown)
        fputc('\n', document->out);
}

void document_heading(struct document *document, const char *format, ...)
{
    struct sentence heading;
    FORMAT_INTO(heading, format);
    end_list(document);
    fputs(document->markdown ? "#### " : "\n", document->out);
    put(document, heading.text);
    fputs(document->markdown ? "\n\n" : "\n", document->out);
}

static const char *colour_of(const char *label)
{
    if (text_ends(label, "error") || text_ends(label, "FAILED"))
        return "1;31";
    if (text_ends(label, "warning") || text_ends(label, "NOT JUDGED"))
        return "1;33";
    return text_ends(label, "passed") ? "1;32" : "1";
}

void document_line(struct document *document, const char *label, const char *format, ...)
{
    struct sentence line;
    FORMAT_INTO(line, format);
    end_list(document);
    if (label && document->colour)
        fprintf(document->out, "\033[%sm%s:\033[m ", colour_of(label), label);
    else if (label)
        fprintf(document->out, document->markdown ? "**%s:** " : "%s: ", label);
    put(document, line.text);
    fputs(document->markdown ? "\n\n" : "\n", document->out);
}

void document_item(struct document *document, const char *format, ...)
{
    struct sentence item;
    FORMAT_INTO(item, format);
    fputs(document->markdown ? "- " : "  ", document->out);
    put(document, item.text);
    fputc('\n', document->out);
    document->in_list = true;
}

void document_table(struct document *document, const char *columns, ...)
{
    va_list headings;
    va_start(headings, columns);
    document->columns = columns;
    for (const char *column = columns; *column; column++)
        document_cell(document, "%s", va_arg(headings, const char *));
    va_end(headings);
}

void document_cell(struct document *document, const char *format, ...)
{
    struct sentence cell;
    FORMAT_INTO(cell, format);
    arrput(document->cells, heap_copy(cell.text));
}

static int width_of(const char *text)
{
    int characters = 0;
    for (; *text; text++)
        characters += (*text & 0xc0) != 0x80;
    return characters;
}

static void put_text_row(const struct document *document, char *const *cells, const int *widths)
{
    int owed = 0;
    bool written = false;
    for (size_t column = 0; document->columns[column]; column++) {
        if (!widths[column])
            continue;
        int spare = widths[column] - width_of(cells[column]);
        bool right = document->columns[column] == 'r';
        owed += 2 + (right ? spare : 0);
        if (*cells[column]) {
            fprintf(document->out, "%*s%s", owed, "", cells[column]);
            owed = 0;
            written = true;
        }
        owed += right ? 0 : spare;
    }
    if (written)
        fputc('\n', document->out);
}

// Null cells give the rule beneath the headings.
static void put_markdown_row(const struct document *document, char *const *cells, const int *widths)
{
    for (size_t column = 0; document->columns[column]; column++) {
        if (!widths[column])
            continue;
        fputs("| ", document->out);
        if (cells)
            put_markdown(document->out, cells[column]);
        else
            fputs(document->columns[column] == 'r' ? "--:" : "---", document->out);
        fputc(' ', document->out);
    }
    fputs("|\n", document->out);
}

void document_end_table(struct document *document)
{
    size_t columns = strlen(document->columns);
    int *widths = heap_zeroed(columns, sizeof *widths);
    for (size_t i = arrlenu(document->cells); i--;)
        if (i >= columns || widths[i])
            widths[i % columns] = MAX(widths[i % columns], width_of(document->cells[i]));
    end_list(document);
    for (size_t i = 0; arrlenu(document->cells) > columns && i < arrlenu(document->cells); i += columns) {
        (document->markdown ? put_markdown_row : put_text_row)(document, document->cells + i, widths);
        if (document->markdown && !i)
            put_markdown_row(document, NULL, widths);
    }
    if (document->markdown)
        fputc('\n', document->out);
    FOR_EACH (cell, document->cells)
        free(*cell);
    arrfree(document->cells);
    free(widths);
}
