#include "trace/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/size.h"
#include "lib/text.h"

enum {
    // The collector and live readers wait for each other's short transactions.
    BUSY_TIMEOUT_MS = 60000,
    LONGEST_STATEMENT = 1 << 16,
};

static bool failed(struct database *database, struct error *error)
{
    bool foreign = database->most_text_bytes != UINT64_MAX, exhausted = errno == ENOMEM;
    const char *cause = sqlite3_errmsg(database->connection);
    int code = sqlite3_errcode(database->connection);
    // SQLite answers a row that claims gigabytes with "out of memory", and never asks the heap.
    switch (code == SQLITE_NOMEM && foreign && !exhausted ? SQLITE_TOOBIG : code) {
    case SQLITE_NOTADB:
        return FAIL(error, "%s is not a gpumem trace: it is not an SQLite file", database->path);
    case SQLITE_CORRUPT:
    case SQLITE_ERROR:
        return FAIL(error, "%s is damaged or cut short: %s", database->path, cause);
    case SQLITE_TOOBIG:
        return FAIL(error, "%s is damaged: it holds a value that is far too long", database->path);
    case SQLITE_INTERRUPT:
        return FAIL(error, "%s is damaged: its schema has thousands of entries", database->path);
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_NOMEM:
    case SQLITE_BUSY:
        return FAIL_MACHINE(error, "%s: %s", database->path, cause);
    default:
        return FAIL(error, "%s: %s", database->path, cause);
    }
}

// Lustre has none unless it is mounted with `flock`.
static bool lacks_locks(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool lacks = fcntl(file, F_GETLK, &(struct flock){.l_type = F_RDLCK}) != 0 &&
                 (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP);
    close(file);
    return lacks;
}

static bool connect(struct database *database, const char *path, int flags, struct error *error)
{
    *database = (struct database){.path = heap_copy(path), .most_text_bytes = UINT64_MAX};
    // SQLite gives names such as ":memory:" and "file:..." another meaning.
    char *literal = heap_format("%s%s", *path == '/' ? "" : "./", path);
    const char *system = !(flags & SQLITE_OPEN_MEMORY) && lacks_locks(path) ? "unix-none" : NULL;
    int status = sqlite3_open_v2(literal, &database->connection, flags | SQLITE_OPEN_NOMUTEX, system);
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

bool database_script(struct database *database, struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *script;
    int length = vasprintf(&script, format, arguments);
    va_end(arguments);
    if (length < 0)
        heap_exhausted();
    int status = sqlite3_exec(database->connection, script, NULL, NULL, NULL);
    free(script);
    return status == SQLITE_OK || failed(database, error);
}

static bool check_file(const char *path, uint64_t *size, struct error *error)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return FAIL(error, "%s is not a gpumem trace: it is not a regular file", path);
    *size = (uint64_t)status.st_size;
    return *size >= SQLITE_HEADER_SIZE ||
           FAIL(error, *size ? "%s is cut short" : "%s is not a gpumem trace: it is empty", path);
}

// A computed column could cost any time, and without its key a table would be sorted for every page of rows.
bool database_check_table(struct database *database, const char *name, bool keyed, struct error *error)
{
    enum {
        NAME = 1,
        TYPE,
        KEY = 5,
        COMPUTED
    };
    char *sql = heap_format("PRAGMA table_xinfo(%s)", name);
    sqlite3_stmt *column;
    bool ok = sqlite3_prepare_v2(database->connection, sql, -1, &column, NULL) == SQLITE_OK ||
              failed(database, error);
    bool plain = true, has_key = false;
    for (bool more; ok && (ok = database_step(database, column, &more, error)) && more;) {
        plain &= !sqlite3_column_int(column, COMPUTED);
        has_key |= sqlite3_column_int(column, KEY) == 1 &&
                   text_equal((const char *)sqlite3_column_text(column, NAME), "event") &&
                   !sqlite3_stricmp((const char *)sqlite3_column_text(column, TYPE), "INTEGER");
    }
    sqlite3_finalize(column);
    free(sql);
    return ok && ((plain && (has_key || !keyed)) ||
                  FAIL(error, "%s is damaged: its table '%s' is missing, or is not as gpumem made it",
                       database->path, name));
}

static bool guard(struct database *database, uint64_t size, struct error *error)
{
    sqlite3 *connection = database->connection;
    // A recording may be growing.
    database->most_text_bytes = 2 * size + 64 * MIB;
    sqlite3_limit(connection, SQLITE_LIMIT_LENGTH, LONGEST_ROW);
    sqlite3_limit(connection, SQLITE_LIMIT_SQL_LENGTH, LONGEST_STATEMENT);
    // We read plain tables only, so no view, trigger or virtual table of the file's ever runs.
    if (sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) != SQLITE_OK ||
        sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL) != SQLITE_OK ||
        sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) != SQLITE_OK ||
        sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) != SQLITE_OK ||
        sqlite3_drop_modules(connection, NULL) != SQLITE_OK)
        return failed(database, error);
    return database_run(database, "PRAGMA cell_size_check = ON", NULL, 0, error);
}

bool database_open(struct database *database, const char *path, struct error *error)
{
    *database = (struct database){0};
    uint64_t size;
    return check_file(path, &size, error) && connect(database, path, SQLITE_OPEN_READONLY, error) &&
           guard(database, size, error);
}

bool database_open_image(struct database *database, const char *name, struct image image, struct error *error)
{
    int64_t size = (int64_t)image.size;
    return connect(database, name, SQLITE_OPEN_READWRITE | SQLITE_OPEN_MEMORY, error) &&
           (sqlite3_deserialize(database->connection, "main", image.bytes, size, size,
                                SQLITE_DESERIALIZE_READONLY) == SQLITE_OK ||
            FAIL_MACHINE(error, "%s: out of memory", name)) &&
           guard(database, image.size, error);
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
    database->text_bytes = 0;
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

uint64_t database_text_size(sqlite3_value *value)
{
    int type = sqlite3_value_type(value);
    return type == SQLITE_TEXT || type == SQLITE_BLOB ? (uint64_t)sqlite3_value_bytes(value) : 0;
}

bool database_step(struct database *database, sqlite3_stmt *statement, bool *row, struct error *error)
{
    int status = sqlite3_step(statement);
    *row = status == SQLITE_ROW;
    for (int i = 0; *row && i < sqlite3_data_count(statement); i++)
        database->text_bytes += database_text_size(sqlite3_column_value(statement, i));
    if (database->text_bytes > database->most_text_bytes)
        return FAIL(error, "%s is damaged: its texts are longer than the file", database->path);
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
