// Rows of one size, sorted into parts in a temporary file, so that reading one part costs only its own rows.
// Memory grows with the number of parts, not of rows. Once it is complete, threads and forked children can
// read it at the same time. Private to store/.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

enum {
    PARTITION_BLOCK_ROWS = 2048
};

// A run of one part's rows in the file. It has no rows past the part's end.
struct partition_block {
    uint64_t offset, rows;
};

struct partition;

CHECKED bool partition_create(size_t parts, size_t row_size, struct partition **partition,
                              struct error *error);
CHECKED bool partition_add(struct partition *partition, size_t part, const void *row, struct error *error);
// Writes the rows that still wait in memory. Call it after the last.
CHECKED bool partition_flush(struct partition *partition, struct error *error);
// It may be null.
void partition_free(struct partition *partition);

struct partition_block partition_first(const struct partition *partition, size_t part);
// Reads the block's rows, and makes it the next one.
CHECKED bool partition_read(const struct partition *partition, struct partition_block *block, void *rows,
                            struct error *error);
