#include "trace/store/database.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char schema[] = {
#include "schema.sql.inc"
};

enum {
    // The collector and live readers wait for each other's short transactions.
    BUSY_TIMEOUT_MS = 60000,
    LONGEST_ROW = 1 << 24,
};

static bool failed(struct database *database, struct error *error)
{
    const char *cause = sqlite3_errmsg(database->connection);
    switch (sqlite3_errcode(database->connection)) {
    case SQLITE_NOTADB:
        return FAIL(error, "%s is not a gpumem trace: it is not an SQLite file", database->path);
    case SQLITE_CORRUPT:
    case SQLITE_ERROR:
        return FAIL(error, "%s is damaged or cut short: %s", database->path, cause);
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_NOMEM:
    case SQLITE_BUSY:
        return FAIL_MACHINE(error, "%s: %s", database->path, cause);
    default:
        return FAIL(error, "%s: %s", database->path, cause);
    }
}

static bool connect(struct database *database, const char *path, int flags, struct error *error)
{
    *database = (struct database){.path = heap_copy(path)};
    // SQLite gives names such as ":memory:" and "file:..." another meaning.
    char *literal = heap_format("%s%s", *path == '/' ? "" : "./", path);
    int status = sqlite3_open_v2(literal, &database->connection, flags | SQLITE_OPEN_NOMUTEX, NULL);
    free(literal);
    return (status == SQLITE_OK &&
            sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS) == SQLITE_OK) ||
           failed(database, error);
}

bool database_connect(struct database *database, const char *path, struct error *error)
{
    // A rollback journal, since WAL fails on network file systems. With no syncing it still survives any
    // kill.
    return connect(database, path, SQLITE_OPEN_READWRITE, error) &&
           database_run(database, "PRAGMA synchronous = OFF", NULL, 0, error);
}

bool database_add_schema(struct database *database, struct error *error)
{
    // A draft is thrown away where anything fails, so it needs no journal on disk.
    char *script = heap_format(
        "PRAGMA journal_mode = MEMORY; BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT;",
        APPLICATION_ID, FORMAT_VERSION, schema);
    int status = sqlite3_exec(database->connection, script, NULL, NULL, NULL);
    free(script);
    return status == SQLITE_OK || failed(database, error);
}

static bool check_file(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return FAIL(error, "%s is not a gpumem trace: it is not a regular file", path);
    return status.st_size || FAIL(error, "%s is not a gpumem trace: it is empty", path);
}

bool database_check_format(const char *name, int64_t application, int64_t version, struct error *error)
{
    if (application != APPLICATION_ID)
        return FAIL(error, "%s is not a gpumem trace: it is another program's database", name);
    return version <= FORMAT_VERSION ||
           FAIL(error, "%s has trace format %" PRId64 ", and this gpumem reads up to %d: upgrade gpumem",
                name, version, FORMAT_VERSION);
}

static bool guard(struct database *database, struct error *error)
{
    sqlite3 *connection = database->connection;
    sqlite3_limit(connection, SQLITE_LIMIT_LENGTH, LONGEST_ROW);
    // We read tables only, so a view in a table's place never runs.
    if (sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) != SQLITE_OK ||
        sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL) != SQLITE_OK ||
        sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) != SQLITE_OK)
        return failed(database, error);
    int64_t application, version;
    return database_number(database, "PRAGMA application_id", &application, error) &&
           database_number(database, "PRAGMA user_version", &version, error) &&
           database_check_format(database->path, application, version, error);
}

bool database_open(struct database *database, const char *path, struct error *error)
{
    *database = (struct database){0};
    return check_file(path, error) && connect(database, path, SQLITE_OPEN_READONLY, error) &&
           guard(database, error);
}

bool database_open_image(struct database *database, const char *name, struct image image, struct error *error)
{
    int64_t size = (int64_t)image.size;
    return connect(database, name, SQLITE_OPEN_READWRITE | SQLITE_OPEN_MEMORY, error) &&
           (sqlite3_deserialize(database->connection, "main", image.bytes, size, size,
                                SQLITE_DESERIALIZE_READONLY) == SQLITE_OK ||
            failed(database, error)) &&
           guard(database, error);
}

void database_close(struct database *database)
{
    for (ptrdiff_t i = 0; i < hmlen(database->statements); i++)
        sqlite3_finalize(database->statements[i].value);
    hmfree(database->statements);
    sqlite3_close(database->connection);
    free(database->path);
    *database = (struct database){0};
}

bool database_start(struct database *database, const char *sql, const struct value *values, size_t count,
                    sqlite3_stmt **statement, struct error *error)
{
    *statement = hmget(database->statements, sql);
    if (!*statement) {
        if (sqlite3_prepare_v2(database->connection, sql, -1, statement, NULL) != SQLITE_OK)
            return failed(database, error);
        hmput(database->statements, sql, *statement);
    }
    sqlite3_reset(*statement);
    for (int i = 0; i < (int)count; i++) {
        int status = !values[i].present ? sqlite3_bind_null(*statement, i + 1)
                     : values[i].text
                         ? sqlite3_bind_text(*statement, i + 1, values[i].text, -1, SQLITE_STATIC)
                         : sqlite3_bind_int64(*statement, i + 1, values[i].integer);
        if (status != SQLITE_OK)
            return failed(database, error);
    }
    return true;
}

bool database_step(struct database *database, sqlite3_stmt *statement, bool *row, struct error *error)
{
    int status = sqlite3_step(statement);
    *row = status == SQLITE_ROW;
    return *row || status == SQLITE_DONE || failed(database, error);
}

bool database_run(struct database *database, const char *sql, const struct value *values, size_t count,
                  struct error *error)
{
    sqlite3_stmt *statement;
    bool row;
    return database_start(database, sql, values, count, &statement, error) &&
           database_step(database, statement, &row, error);
}

bool database_number(struct database *database, const char *sql, int64_t *number, struct error *error)
{
    sqlite3_stmt *statement;
    bool row;
    if (!database_start(database, sql, NULL, 0, &statement, error) ||
        !database_step(database, statement, &row, error))
        return false;
    *number = row ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return true;
}
