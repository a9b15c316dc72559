// Reads a table as editors and spreadsheets save it, one line at a time.
#pragma once

#include "lib/decoder.h"

struct csv {
    struct input *input;
    struct decoder decoder;
    uint64_t line_number; // from 1
    bool unfinished;      // the file ends in this line, with no line end
    bool after_return;
    char *line, *cells;
    char **fields; // a growing array, from csv_split
};

// Takes any kind of line end. At the end of the file, *more is false.
CHECKED bool csv_read_line(struct csv *csv, bool *more, struct error *error);

// Splits the line into fields without their quotes and outer spaces. Empty ones at the end are dropped, so a
// blank row has none. False where a quote is left open.
bool csv_split(struct csv *csv, char separator);

void csv_free(struct csv *csv);
