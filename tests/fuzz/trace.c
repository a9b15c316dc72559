// Traces. Most changes to a database's bytes stop in SQLite, so most mutations change a value by SQL.
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "lib/array.h"
#include "lib/heap.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_write("trace.db", data, size);
    fuzz_read("trace.db", data, size);
    return 0;
}

struct choice {
    unsigned seed;
    int seen;
    char *table, *column;
};

static int consider(void *context, int count, char **values, char **names)
{
    struct choice *choice = context;
    if (rand_r(&choice->seed) % ++choice->seen == 0) {
        free(choice->table);
        free(choice->column);
        choice->table = heap_copy(values[0]);
        choice->column = heap_copy(values[1]);
    }
    return 0;
}

static void change_value(sqlite3 *database, unsigned seed)
{
    // Each is given the column and then its table.
    static const char *const values[] = {
        "NULL",
        "0",
        "1",
        "2",
        "-1",
        "''",
        "'%%s%%n'",
        "1 << 31",
        "1 << 40",
        "1 << 56",
        "1 << 62",
        "(1 << 63) - 1",
        "1 << 63",
        "%1$s + 1",
        "%1$s - 1",
        "%1$s * 2",
        "%1$s / 2",
        "%1$s << 20",
        "(SELECT min(%1$s) FROM %2$s)",
        "(SELECT max(%1$s) FROM %2$s)",
        "(SELECT %1$s FROM %2$s AS other WHERE other.rowid < %2$s.rowid ORDER BY rowid DESC)"};
    struct choice choice = {seed};
    sqlite3_exec(
        database,
        "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'",
        consider, &choice, NULL);
    if (!choice.table || !choice.column) {
        free(choice.table);
        free(choice.column);
        return;
    }
    char *value = heap_format(values[rand_r(&choice.seed) % COUNT_OF(values)], choice.column, choice.table);
    int every = 1 << rand_r(&choice.seed) % 6;
    char *sql = heap_format("UPDATE OR REPLACE %s SET %s = %s WHERE rowid %% %d = %d", choice.table,
                            choice.column, value, every, rand_r(&choice.seed) % every);
    sqlite3_exec(database, sql, NULL, NULL, NULL);
    free(sql);
    free(value);
    free(choice.table);
    free(choice.column);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    if (seed % 4 == 0)
        return LLVMFuzzerMutate(data, size, room);
    sqlite3 *database;
    sqlite3_int64 changed_size = 0;
    if (sqlite3_open(":memory:", &database) == SQLITE_OK &&
        sqlite3_deserialize(database, "main", data, (int64_t)size, (int64_t)room, 0) == SQLITE_OK) {
        change_value(database, seed);
        sqlite3_serialize(database, "main", &changed_size, SQLITE_SERIALIZE_NOCOPY);
    }
    sqlite3_close(database);
    return changed_size > 0 ? (size_t)changed_size : size;
}
