// Headings, sentences and tables, written for a terminal or as Markdown. Whatever they are given stays text.
#pragma once

#include <stdio.h>

#include "lib/error.h"

struct sheet {
    FILE *out;
    bool markdown;
    bool colour;
    bool in_list;
    const char *columns; // of the open table
    char **cells;
};

// In colour where `out` is a terminal that wants it.
struct sheet sheet_on_terminal(FILE *out);

void sheet_heading(struct sheet *sheet, const char *format, ...) PRINTF_LIKE(2);
// "LABEL: TEXT", or with a null label the text alone.
void sheet_line(struct sheet *sheet, const char *label, const char *format, ...) PRINTF_LIKE(3);
// Beneath the line before it.
void sheet_item(struct sheet *sheet, const char *format, ...) PRINTF_LIKE(2);
// A blank line, where the format does not have one anyway.
void sheet_gap(struct sheet *sheet);

// `columns` has an 'l' or an 'r' for how each is aligned, and a heading follows for each.
// The cells then come row by row. A column that stays empty is left out, and on a terminal so are
// headings that are all empty.
void sheet_table(struct sheet *sheet, const char *columns, ...);
void sheet_cell(struct sheet *sheet, const char *format, ...) PRINTF_LIKE(2);
void sheet_end_table(struct sheet *sheet);
