#include "trace/store/leaves.h"

#include <endian.h>
#include <string.h>

#include "lib/text.h"

enum {
    PAGE_SIZE_AT = 16, // in the file's header
    JOURNAL_AT = 19,
    ROLLBACK_JOURNAL = 1,
    INTERIOR_PAGE = 5,
    LEAF_PAGE = 13,
    // So short that it never spills into another page, and that its length and its header's take a byte each.
    LONGEST_RECORD = 127,
    // After each page, so that a record can be checked once it has been read.
    PADDING = 512,
    // These bound the work on a tree that has loops.
    MOST_LEVELS = 8,
    MOST_PAGES = 4096,
};

struct descent {
    const struct leaf_table *table;
    sqlite3_file *file;
    size_t page_size, pages_read;
    int64_t after;
    leaf_visitor *visit;
    void *context;
    bool started, stopped;
};

static uint64_t big_endian(const uint8_t *at, unsigned bytes)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return be64toh(word) >> (64 - 8 * bytes);
}

static int64_t take_key(const uint8_t **at)
{
    uint64_t key = 0;
    for (int i = 0; i < 8; i++) {
        key = key << 7 | (**at & 0x7f);
        if (*(*at)++ < 0x80)
            return (int64_t)key;
    }
    return (int64_t)(key << 8 | *(*at)++);
}

// A record is the length of its header, a type for each column, and their values. The key's own is NULL.
static bool decode(const uint8_t *record, size_t length, int64_t *row)
{
    static const uint8_t unused_bits[] = {[1] = 56, 48, 40, 32, 16, 0};
    size_t header = record[0];
    if (header < 2 || header > MOST_LEAF_COLUMNS + 1 || record[1])
        return false;
    const uint8_t *value = record + header;
    for (size_t column = 1; column + 1 < header; column++) {
        unsigned type = record[column + 1];
        if (type >= 1 && type <= 6) {
            row[column] = (int64_t)big_endian(value, 8) >> unused_bits[type];
            value += 8 - unused_bits[type] / 8;
        } else if (type == 8 || type == 9) {
            row[column] = type - 8;
        } else if (type) {
            return false;
        }
    }
    return value == record + length;
}

static bool visit_cell(struct descent *descent, const uint8_t *cell, const uint8_t *end)
{
    int64_t row[MOST_LEAF_COLUMNS];
    memcpy(row, descent->table->nulls, sizeof row);
    size_t length = *cell++;
    row[0] = take_key(&cell);
    if (length > LONGEST_RECORD || cell + length > end || !decode(cell, length, row))
        return false;
    descent->started |= row[0] > descent->after;
    descent->stopped = descent->started && descent->visit(descent->context, row);
    return true;
}

// `page` has room for as many as there are levels left.
// NOLINTNEXTLINE(misc-no-recursion)
static bool descend(struct descent *descent, uint64_t number, uint8_t *page, int levels)
{
    size_t size = descent->page_size;
    if (number < 2 || number > UINT32_MAX || !levels || ++descent->pages_read > MOST_PAGES ||
        descent->file->pMethods->xRead(descent->file, page, (int)size, (int64_t)((number - 1) * size)) !=
            SQLITE_OK)
        return false;
    memset(page + size, 0, PADDING);
    uint8_t *below = page + size + PADDING;
    bool leaf = page[0] == LEAF_PAGE;
    size_t first = leaf ? 8 : 12, past = first + 2 * big_endian(page + 3, 2);
    bool ok = (leaf || page[0] == INTERIOR_PAGE) && past <= size;
    for (size_t at = first; ok && !descent->stopped && at < past; at += 2) {
        size_t offset = big_endian(page + at, 2);
        if (offset < past || offset >= size)
            return false;
        const uint8_t *cell = page + offset, *key = cell + 4;
        ok = leaf ? visit_cell(descent, cell, page + size)
                  : take_key(&key) <= descent->after ||
                        descend(descent, big_endian(cell, 4), below, levels - 1);
    }
    return ok && (leaf || descent->stopped || descend(descent, big_endian(page + 8, 4), below, levels - 1));
}

static bool descend_from_root(struct descent *descent, uint64_t root)
{
    uint8_t header[SQLITE_HEADER_SIZE];
    if (descent->file->pMethods->xRead(descent->file, header, sizeof header, 0) != SQLITE_OK ||
        header[JOURNAL_AT] != ROLLBACK_JOURNAL)
        return false;
    // 1 stands for 65,536, and any other is a multiple of 256.
    descent->page_size = (size_t)header[PAGE_SIZE_AT] << 8 | (size_t)(header[PAGE_SIZE_AT + 1] & 1) << 16;
    if (!descent->page_size)
        return false;
    uint8_t *pages = heap_resize(NULL, MOST_LEVELS * (descent->page_size + PADDING));
    bool ok = descend(descent, root, pages, MOST_LEVELS);
    free(pages);
    return ok;
}

bool leaves_read(struct database *database, const struct leaf_table *table, int64_t after,
                 leaf_visitor *visit, void *context)
{
    struct descent descent = {.table = table, .after = after, .visit = visit, .context = context};
    struct error ignored;
    sqlite3_stmt *root;
    bool found;
    if (!database_start(database, "SELECT rootpage FROM main.sqlite_master WHERE type = 'table' AND name = ?",
                        SQL_VALUES(SQL_TEXT(table->name)), &root, &ignored))
        return false;
    // No writer can commit until that query is reset.
    bool ok = database_step(database, root, &found, &ignored) && found &&
              sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_FILE_POINTER, &descent.file) ==
                  SQLITE_OK &&
              descend_from_root(&descent, (uint64_t)sqlite3_column_int64(root, 0));
    sqlite3_reset(root);
    return ok;
}

bool leaves_match(struct database *database, const struct leaf_table *table)
{
    char *sql = heap_format("SELECT * FROM main.%s", table->name);
    sqlite3_stmt *all;
    bool same = sqlite3_prepare_v2(database->connection, sql, -1, &all, NULL) == SQLITE_OK;
    const char *wanted = table->columns;
    for (int i = 0; same && i < sqlite3_column_count(all); i++) {
        const char *name = sqlite3_column_name(all, i);
        size_t length = strcspn(wanted, ",");
        same = name && length && strlen(name) == length && text_starts(wanted, name);
        wanted += length + strspn(wanted + length, ", ");
    }
    sqlite3_finalize(all);
    free(sql);
    return same;
}
