// Reads a table of integers straight from the leaves of its tree, in a fraction of the instructions that a
// query takes. The layout is SQLite's documented file format, and SQLite still holds the lock.
// Private to store/.
#pragma once

#include "trace/store/database.h"

enum {
    MOST_LEAF_COLUMNS = 16
};

struct leaf_table {
    const char *name;
    const char *columns;  // in order, with ", " between; the first is the key
    const int64_t *nulls; // MOST_LEAF_COLUMNS of them: what NULL reads as, in each column
};

// True where no more rows are wanted.
typedef bool leaf_visitor(void *context, const int64_t *row);

// Whether the file's table has those columns in that order, or only the first of them.
bool leaves_match(struct database *database, const struct leaf_table *table);

// Visits the rows with keys above `after`. False at anything that gpumem does not write, such as a text, a
// write-ahead log or damage. A query can then go on from the last row visited, and judge it.
bool leaves_read(struct database *database, const struct leaf_table *table, int64_t after,
                 leaf_visitor *visit, void *context);
