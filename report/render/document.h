// Headings, sentences and tables, written for a terminal or as Markdown. Whatever they are given stays text.
#pragma once

#include <stdio.h>

#include "lib/error.h"

struct document {
    FILE *out;
    bool markdown;
    bool colour;
    bool in_list;
    const char *columns; // of the open table
    char **cells;
};

// In colour where `out` is a terminal that wants it.
struct document document_on_terminal(FILE *out);

void document_heading(struct document *document, const char *format, ...) PRINTF_LIKE(2);
// "LABEL: TEXT", or with a null label the text alone.
void document_line(struct document *document, const char *label, const char *format, ...) PRINTF_LIKE(3);
// Beneath the line before it.
void document_item(struct document *document, const char *format, ...) PRINTF_LIKE(2);
// A blank line, where the format does not have one anyway.
void document_gap(struct document *document);

// `columns` has an 'l' or an 'r' for how each is aligned, and a heading follows for each.
// The cells then come row by row. A column that stays empty is left out, and on a terminal so are
// headings that are all empty.
void document_table(struct document *document, const char *columns, ...);
void document_cell(struct document *document, const char *format, ...) PRINTF_LIKE(2);
void document_end_table(struct document *document);
