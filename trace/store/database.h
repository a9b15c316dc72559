// SQLite with our error convention. Private to store/.
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "lib/containers.h"
#include "trace/model/catalog.h"

enum {
    SQLITE_HEADER_SIZE = 100,
    LONGEST_ROW = 1 << 24,
};

#define LAST_POSSIBLE_EVENT (INT64_C(1) << 60)

struct database {
    sqlite3 *connection;
    char *path;
    int64_t version; // of the format that the file had when it was opened
    // A forged file can have all its rows share one long text. No query of a true one reads more than this.
    uint64_t most_text_bytes, text_bytes;
    struct {
        const char *key;
        sqlite3_stmt *value;
    } * statements;
};

// A whole database file in memory.
struct image {
    void *bytes;
    size_t size;
};

// Close the database whether or not these succeed.
CHECKED bool database_connect(struct database *database, const char *path, struct error *error);
// Read-only, and on guard: a trace is untrusted input.
CHECKED bool database_open(struct database *database, const char *path, struct error *error);
CHECKED bool database_open_image(struct database *database, const char *name, struct image image,
                                 struct error *error);
void database_close(struct database *database);

// Whether an untrusted table is cheap to read. A `keyed` one must be in the order of its events.
CHECKED bool database_check_table(struct database *database, const char *name, bool keyed,
                                  struct error *error);
// Runs statements that are made as by printf, and never of a trace's own text.
CHECKED bool database_script(struct database *database, struct error *error, const char *format, ...)
    PRINTF_LIKE(3);

struct value {
    bool present;
    int64_t integer;
    const char *text;
};

#define SQL_IF(condition, number)                                                                            \
    {                                                                                                        \
        .present = (condition), .integer = (int64_t)(number)                                                 \
    }
#define SQL_INTEGER(number) SQL_IF(true, number)
#define SQL_NONZERO(number) SQL_IF((number) != 0, number)
#define SQL_TEXT(string)                                                                                     \
    {                                                                                                        \
        .present = (string) != NULL, .text = (string)                                                        \
    }

// Prepares `sql`, which must be a literal, once, and binds the values to it.
CHECKED bool database_start(struct database *database, const char *sql, const struct value *values,
                            size_t count, sqlite3_stmt **statement, struct error *error);
// At the end of the rows, *row is false.
CHECKED bool database_step(struct database *database, sqlite3_stmt *statement, bool *row,
                           struct error *error);
CHECKED bool database_run(struct database *database, const char *sql, const struct value *values,
                          size_t count, struct error *error);
// The length of a text or a blob, else 0.
uint64_t database_text_size(sqlite3_value *value);
// The first column of the first row.
CHECKED bool database_number(struct database *database, const char *sql, int64_t *number,
                             struct error *error);

#define SQL_VALUES(...)                                                                                      \
    (const struct value[]){__VA_ARGS__}, sizeof((const struct value[]){__VA_ARGS__}) / sizeof(struct value)
#define DATABASE_RUN(database, error, sql, ...) database_run(database, sql, SQL_VALUES(__VA_ARGS__), error)

// How many rows of each table that only grows are in the file already.
struct saved_rows {
    row_id frames, stacks, sites, notes, facts, labels, shapes, walks, holders, holder_sites, source_lines;
};

CHECKED bool catalog_save(struct database *database, const struct catalog *catalog, struct saved_rows *saved,
                          struct error *error);
CHECKED bool catalog_load(struct database *database, struct catalog *catalog, struct error *error);

#define FAIL_DAMAGED(database, error, table)                                                                 \
    FAIL(error, "%s is damaged: its table '%s' has an impossible row", (database)->path, table)
