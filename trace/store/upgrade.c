#include "trace/store/upgrade.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/size.h"
#include "lib/text.h"

static const char schema[] = {
#include "schema.sql.inc"
};

// What each version added to schema.sql. A released row never changes.
static const char *const added[] = {
    [1] = "",
    [2] = "labels shapes walks holders holder_sites source_lines "
          "frames.installed_in allocations.label allocations.shape events.label events.shape",
};

const struct format todays_format = {COUNT_OF(added) - 1, schema, added};

enum {
    APPLICATION_ID = 0x47504d54, // "GPMT"
    // Loading a schema takes under ten steps for each table, index and view.
    MOST_SCHEMA_STEPS = 20000,
};

// One statement of the schema.
struct definition {
    char name[32];
    const char *text; // from the word after CREATE
    int length;
};

// Steps to the next that starts so. Begin with a zeroed one.
static bool next_definition(const struct format *format, const char *start, struct definition *definition)
{
    const char *at = strstr(definition->text ? definition->text : format->schema, start);
    if (!at || sscanf(at, " CREATE %*s %31[a-z0-9_]", definition->name) != 1)
        return false;
    definition->text = at + strlen("\nCREATE ");
    definition->length = (int)(strstr(at, ";\n") - definition->text);
    return true;
}

#define EACH_DEFINITION(each, format, kind)                                                                  \
    for (struct definition each = {0}; next_definition(format, "\nCREATE " kind " ", &(each));)

// Whether a trace of that version lacks the table, or one column of it.
static bool lacks(const struct format *format, int64_t version, const char *table, const char *column)
{
    char *word = heap_format(" %s%s%s ", table, column ? "." : "", column ? column : "");
    bool lacking = false;
    for (int later = format->version; later > MAX(version, 1); later--) {
        char *words = heap_format(" %s ", format->added[later]);
        lacking |= text_has(words, word);
        free(words);
    }
    free(word);
    return lacking;
}

// Steps to the next column that a trace lacks. Each has a line of its own in the table's definition.
static bool next_lacking_column(const struct format *format, int64_t version, const struct definition *table,
                                struct definition *column)
{
    const char *at = column->text ? column->text : table->text;
    while ((at = strchr(at, '\n')) && at < table->text + table->length) {
        column->text = at += strspn(at, "\n ");
        column->length = (int)strcspn(at, ",\n");
        if (sscanf(at, "%31[a-z0-9_]", column->name) == 1 &&
            lacks(format, version, table->name, column->name))
            return true;
    }
    return false;
}

bool format_check(const struct format *format, const char *name, int64_t application, int64_t version,
                  struct error *error)
{
    if (application != APPLICATION_ID)
        return FAIL(error, "%s is not a gpumem trace: it is another program's database", name);
    return version <= format->version ||
           FAIL(error, "%s has trace format %" PRId64 ", and this gpumem reads up to %d: upgrade gpumem",
                name, version, format->version);
}

bool format_create(const struct format *format, struct database *database, struct error *error)
{
    // A draft is thrown away where anything fails, so it needs no journal on disk.
    return database_script(
        database, error,
        "PRAGMA journal_mode = MEMORY; BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT;",
        APPLICATION_ID, format->version, format->schema);
}

static bool read_version(const struct format *format, struct database *database, struct error *error)
{
    int64_t application;
    return database_number(database, "PRAGMA application_id", &application, error) &&
           database_number(database, "PRAGMA user_version", &database->version, error) &&
           format_check(format, database->path, application, database->version, error);
}

static int give_up(void *unused)
{
    return true;
}

// Users may add tables, views and indexes of their own, which we never read.
static bool check_tables(const struct format *format, struct database *database, struct error *error)
{
    EACH_DEFINITION (table, format, "TABLE")
        if (!lacks(format, database->version, table.name, NULL) &&
            !database_check_table(database, table.name,
                                  text_equal(table.name, "allocations") || text_equal(table.name, "events"),
                                  error))
            return false;
    return true;
}

// A temporary table or view hides whatever has its name in the file.
static bool stand_in(const struct format *format, struct database *database, const struct definition *table,
                     struct error *error)
{
    if (lacks(format, database->version, table->name, NULL))
        return database_script(database, error, "CREATE TEMP %.*s", table->length, table->text);
    char *columns = heap_copy("");
    for (struct definition column = {0}; next_lacking_column(format, database->version, table, &column);) {
        char *more = heap_format("%sNULL AS %s, ", columns, column.name);
        free(columns);
        columns = more;
    }
    bool ok = !*columns || database_script(database, error, "CREATE TEMP VIEW %s AS SELECT %s* FROM main.%s",
                                           table->name, columns, table->name);
    free(columns);
    return ok;
}

bool upgrade_for_reading(const struct format *format, struct database *database, struct error *error)
{
    sqlite3_progress_handler(database->connection, MOST_SCHEMA_STEPS, give_up, NULL);
    bool ok = read_version(format, database, error) && check_tables(format, database, error);
    sqlite3_progress_handler(database->connection, 0, NULL, NULL);
    EACH_DEFINITION (table, format, "TABLE")
        ok = ok && stand_in(format, database, &table, error);
    return ok;
}

static bool extend(const struct format *format, struct database *database, const struct definition *table,
                   struct error *error)
{
    if (lacks(format, database->version, table->name, NULL))
        return database_script(database, error, "CREATE %.*s", table->length, table->text);
    for (struct definition column = {0}; next_lacking_column(format, database->version, table, &column);) {
        const char *comment = memmem(column.text, (size_t)column.length, "--", 2);
        if (!database_script(database, error, "ALTER TABLE %s ADD %.*s", table->name,
                             comment ? (int)(comment - column.text) : column.length, column.text))
            return false;
    }
    return true;
}

bool upgrade_for_writing(const struct format *format, struct database *database, struct error *error)
{
    bool ok = read_version(format, database, error);
    EACH_DEFINITION (view, format, "VIEW")
        ok = ok && database_script(database, error, "DROP VIEW IF EXISTS %s", view.name);
    EACH_DEFINITION (table, format, "TABLE")
        ok = ok && extend(format, database, &table, error);
    EACH_DEFINITION (view, format, "VIEW")
        ok = ok && database_script(database, error, "CREATE %.*s", view.length, view.text);
    return ok && database_script(database, error, "PRAGMA user_version = %d", format->version);
}
