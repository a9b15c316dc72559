// A writer's transactions, and its way back in after a kill.
#include <string.h>

#include "lib/size.h"
#include "trace/store/upgrade.h"
#include "trace/store/writer_state.h"

#define CHANGING_VALUES(life)                                                                                \
    SQL_IF((life)->freed, (life)->freed - (life)->born),                                                     \
        SQL_IF((life)->freed, (life)->freed_us - (life)->born_us), SQL_NONZERO((life)->free_site),           \
        SQL_IF((life)->completed, (life)->completed - (life)->freed), SQL_NONZERO((life)->label),            \
        SQL_NONZERO((life)->shape)

// One statement for many rows takes half the time.
#define ROW "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
#define FOUR(rows) rows "," rows "," rows "," rows
enum {
    COLUMNS = 11,
    BATCH = 64,
    // A commit that waits for one reader keeps all others out, so it soon gives way, and is tried again.
    BUSY_TIMEOUT_MS = 2000,
};

static bool save_births(struct database *database, const struct lifetime *lives, size_t count,
                        struct error *error)
{
    for (size_t rows; count; lives += rows, count -= rows) {
        rows = count < BATCH ? 1 : BATCH;
        struct value values[BATCH * COLUMNS];
        for (size_t i = 0; i < rows; i++) {
            const struct lifetime *life = &lives[i];
            struct value row[COLUMNS] = {SQL_INTEGER(life->born),    SQL_INTEGER(life->site),
                                         SQL_INTEGER(life->born_us), SQL_INTEGER(life->address),
                                         SQL_INTEGER(life->size),    CHANGING_VALUES(life)};
            memcpy(&values[i * COLUMNS], row, sizeof row);
        }
        // A failure undoes the whole transaction, so SQLite need not be ready to undo the statement.
        if (!database_run(database,
                          rows == 1 ? "INSERT INTO allocations VALUES " ROW
                                    : "INSERT OR ROLLBACK INTO allocations VALUES " FOUR(FOUR(FOUR(ROW))),
                          values, rows * COLUMNS, error))
            return false;
    }
    return true;
}

static bool save_event(struct database *database, const struct event *event, row_id site, struct error *error)
{
    bool measured = (event->type == EVENT_MEASUREMENT || event->type == EVENT_FAILURE ||
                     event->type == EVENT_LIBRARY_FAILURE) &&
                    event->free_bytes != UNKNOWN_BYTES;
    return DATABASE_RUN(database, error, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)",
                        SQL_INTEGER(event->number), SQL_TEXT(event_type_name(event->type)), SQL_INTEGER(site),
                        SQL_INTEGER(event->time_us), SQL_NONZERO(event->address), SQL_NONZERO(event->size),
                        SQL_IF(measured, event->free_bytes), SQL_NONZERO(event->status),
                        SQL_TEXT(event->text), SQL_NONZERO(event->label), SQL_NONZERO(event->shape));
}

bool writer_save_events(struct writer *writer, const struct event_row *rows, struct error *error)
{
    FOR_EACH (row, rows)
        if (!save_event(&writer->database, &row->event, row->site, error))
            return false;
    return true;
}

static bool save_rows(struct writer *writer, struct error *error)
{
    struct database *database = &writer->database;
    if (!save_births(database, writer->births, arrlenu(writer->births), error))
        return false;
    FOR_EACH (life, writer->changes)
        if (!DATABASE_RUN(
                database, error,
                "UPDATE allocations SET freed_after = ?, lifetime_us = ?, free_site = ?, completed_after = ?, "
                "label = ?, shape = ? WHERE event = ?",
                CHANGING_VALUES(life), SQL_INTEGER(life->born)))
            return false;
    if (!writer_save_events(writer, writer->events, error))
        return false;
    FOR_EACH (event, writer->recoveries)
        if (!DATABASE_RUN(database, error, "UPDATE events SET recovered = 1 WHERE event = ?",
                          SQL_INTEGER(*event)))
            return false;
    return true;
}

// What the writer cannot read back from its rows, and then the caller's part.
static void keep_progress(struct writer *writer, struct resume_state *resume, progress_keeper *keep,
                          void *context)
{
    serialize_version(resume);
    SERIALIZE_ARRAY(resume, writer->spaces);
    SERIALIZE_ARRAY(resume, writer->open_failures);
    FOR_EACH (failure, writer->open_failures)
        resume->damaged |= failure->site < 0 || failure->site >= arrlen(writer->catalog.sites);
    keep(context, writer, resume);
}

static bool save_progress(struct writer *writer, progress_keeper *keep, void *context, struct error *error)
{
    struct database *database = &writer->database;
    if (writer->catalog.run.finished)
        return database_run(database, "DROP TABLE IF EXISTS progress", NULL, 0, error);
    struct resume_state resume = {.catalog = &writer->catalog};
    keep_progress(writer, &resume, keep, context);
    sqlite3_stmt *statement;
    bool row,
        ok =
            database_run(database, "CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, state BLOB)",
                         NULL, 0, error) &&
            database_start(database, "REPLACE INTO progress VALUES (1, ?)", NULL, 0, &statement, error) &&
            (sqlite3_bind_blob64(statement, 1, resume.bytes, arrlenu(resume.bytes), SQLITE_STATIC) ==
                 SQLITE_OK ||
             FAIL_MACHINE(error, "%s: too many live allocations", database->path)) &&
            database_step(database, statement, &row, error);
    arrfree(resume.bytes);
    return ok;
}

static bool connect(struct writer *writer, struct error *error)
{
    if (!database_connect(&writer->database, writer->path, error))
        return false;
    sqlite3 *connection = writer->database.connection;
    sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    // A commit fits the cache, so readers are locked out only while it is written.
    return database_run(&writer->database, "PRAGMA cache_size = -16384", NULL, 0, error) &&
           database_run(&writer->database, "PRAGMA secure_delete = OFF", NULL, 0, error);
}

bool writer_begin(struct writer *writer, struct error *error)
{
    if (!writer->database.connection && !connect(writer, error))
        return false;
    return database_run(&writer->database, "BEGIN IMMEDIATE", NULL, 0, error);
}

bool writer_end(struct writer *writer, bool ok, struct error *error)
{
    if (ok && database_run(&writer->database, "COMMIT", NULL, 0, error))
        return true;
    // Closing rolls back, whatever state the failure left.
    if (!writer->draft)
        database_close(&writer->database);
    return false;
}

bool writer_commit_progress(struct writer *writer, progress_keeper *keep, void *context, struct error *error)
{
    struct saved_rows saved = writer->saved;
    bool ok = writer_begin(writer, error) &&
              catalog_save(&writer->database, &writer->catalog, &saved, error) && save_rows(writer, error) &&
              (!keep || save_progress(writer, keep, context, error));
    if (!writer_end(writer, ok, error))
        return false;
    writer->saved = saved;
    writer->committed_event = writer->catalog.run.last_event;
    writer_forget_rows(writer);
    return true;
}

bool writer_commit(struct writer *writer, struct error *error)
{
    return writer_commit_progress(writer, NULL, NULL, error);
}

static void index_catalog(struct writer *writer)
{
    const struct catalog *catalog = &writer->catalog;
    for (row_id id = 1; id < arrlen(catalog->frames); id++)
        hmput(writer->frame_ids, catalog->frames[id], id);
    for (row_id id = 1; id < arrlen(catalog->stacks); id++)
        hmput(writer->stack_ids, catalog->stacks[id], id);
    for (row_id id = 1; id < arrlen(catalog->sites); id++) {
        struct site site = catalog->sites[id];
        site.line = 0;
        hmput(writer->site_ids, site, id);
    }
    for (row_id id = 1; id < arrlen(catalog->labels); id++)
        hmput(writer->label_ids, catalog->labels[id], id);
    for (row_id id = 1; id < arrlen(catalog->shapes); id++)
        hmput(writer->shape_ids, catalog->shapes[id], id);
#define ALL(table) .table = (row_id)arrlen(catalog->table) - 1
    writer->saved = (struct saved_rows){ALL(frames),  ALL(stacks),       ALL(sites),       ALL(notes),
                                        ALL(facts),   ALL(labels),       ALL(shapes),      ALL(walks),
                                        ALL(holders), ALL(holder_sites), ALL(source_lines)};
    writer->committed_event = catalog->run.last_event;
}

static bool load_progress(struct writer *writer, progress_keeper *keep, void *context, struct error *error)
{
    struct database *database = &writer->database;
    sqlite3_stmt *statement;
    bool row;
    if (!database_start(database, "SELECT state FROM progress", NULL, 0, &statement, error) ||
        !database_step(database, statement, &row, error))
        return false;
    struct resume_state resume = {.catalog = &writer->catalog};
    if (row)
        serialize_bytes(&resume, (void *)sqlite3_column_blob(statement, 0),
                        (size_t)sqlite3_column_bytes(statement, 0));
    sqlite3_reset(statement);
    resume.loading = true;
    keep_progress(writer, &resume, keep, context);
    bool whole = !resume.damaged && resume.at == arrlenu(resume.bytes);
    arrfree(resume.bytes);
    return whole || FAIL(error, "it is damaged, or another release of gpumem was recording it");
}

static bool load_live(struct writer *writer, struct error *error)
{
    struct database *database = &writer->database;
    sqlite3_stmt *row;
    bool more, ok = database_start(database,
                                   "SELECT event, site, time_us, address, size, event + freed_after, "
                                   "time_us + lifetime_us, free_site, label, shape FROM allocations "
                                   "WHERE completed_after IS NULL",
                                   NULL, 0, &row, error);
    while (ok && (ok = database_step(database, row, &more, error)) && more) {
        struct lifetime life = {.born = sqlite3_column_int64(row, 0),
                                .site = sqlite3_column_int(row, 1),
                                .born_us = sqlite3_column_int64(row, 2),
                                .address = (uint64_t)sqlite3_column_int64(row, 3),
                                .size = (uint64_t)sqlite3_column_int64(row, 4),
                                .freed = sqlite3_column_int64(row, 5),
                                .freed_us = sqlite3_column_int64(row, 6),
                                .free_site = sqlite3_column_int(row, 7),
                                .label = sqlite3_column_int(row, 8),
                                .shape = sqlite3_column_int(row, 9)};
        if (life.site < 0 || life.site >= MIN(arrlen(writer->spaces), arrlen(writer->catalog.sites)) ||
            life.born > writer->committed_event ||
            !catalog_describes(&writer->catalog, life.label, life.shape))
            return FAIL_DAMAGED(database, error, "allocations");
        struct address_key place = {life.address, writer->catalog.sites[life.site].process,
                                    writer->spaces[life.site]};
        hmputs(writer->live, ((struct live){.key = place, .life = life}));
    }
    return ok;
}

bool writer_resume(const char *path, progress_keeper *keep, void *context, struct writer **resumed,
                   struct error *error)
{
    struct writer *writer = *resumed = HEAP_NEW(struct writer);
    writer->path = heap_copy(path);
    catalog_init(&writer->catalog);
    bool upgraded =
        writer_begin(writer, error) && upgrade_for_writing(&todays_format, &writer->database, error);
    if (!writer_end(writer, upgraded, error) || !catalog_load(&writer->database, &writer->catalog, error))
        return false;
    index_catalog(writer);
    return writer->catalog.run.finished ||
           (load_progress(writer, keep, context, error) && load_live(writer, error));
}

bool writer_roll_back(const char *path, struct error *error)
{
    // SQLite does so at the first read.
    struct database database;
    int64_t version;
    bool ok = database_connect(&database, path, error) &&
              database_number(&database, "PRAGMA user_version", &version, error);
    database_close(&database);
    return ok;
}
