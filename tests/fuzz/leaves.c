// A table's pages. Where SQLite finds no damage, reading the leaves must give what a query gives.
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "tests/fuzz/fuzz.h"
#include "trace/store/leaves.h"

enum {
    COLUMNS = 4,
    AFTER = 7
};

static bool keep(void *context, const int64_t *row)
{
    int64_t **values = context;
    memcpy(arraddnptr(*values, COLUMNS), row, COLUMNS * sizeof *row);
    return arrlen(*values) > 10000;
}

static bool is_whole(struct database *database)
{
    struct error error;
    sqlite3_stmt *check;
    bool found;
    return database_start(database, "PRAGMA integrity_check(1)", NULL, 0, &check, &error) &&
           database_step(database, check, &found, &error) && found &&
           text_equal((const char *)sqlite3_column_text(check, 0), "ok");
}

static void compare(struct database *database, const int64_t *values)
{
    struct error error;
    sqlite3_stmt *query;
    ptrdiff_t at = 0;
    bool ok = database_start(database, "SELECT rowid, a, b, c FROM t WHERE rowid > ? ORDER BY rowid",
                             SQL_VALUES(SQL_INTEGER(AFTER)), &query, &error);
    for (bool more; ok && (ok = database_step(database, query, &more, &error)) && more;)
        for (int i = 0; i < COLUMNS; i++)
            if (at == arrlen(values) || values[at++] != sqlite3_column_int64(query, i))
                abort();
    if (ok && at != arrlen(values))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct leaf_table table = {"t", "key, a, b, c", (const int64_t[MOST_LEAF_COLUMNS]){0}};
    struct database database;
    struct error error;
    int64_t *values = NULL;
    if (database_open_image(&database, "image", (struct image){(void *)data, size}, &error) &&
        leaves_match(&database, &table) && leaves_read(&database, &table, AFTER, keep, &values) &&
        is_whole(&database))
        compare(&database, values);
    arrfree(values);
    database_close(&database);
    return 0;
}
