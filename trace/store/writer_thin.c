// Takes rows out of a trace that is being written.
#include "trace/store/writer_state.h"

static bool delete_others(struct database *database, const char *sql, const int64_t *kept, int64_t cut,
                          struct error *error)
{
    int64_t after = 0;
    for (size_t i = 0; i <= arrlenu(kept); i++) {
        int64_t before = i < arrlenu(kept) ? kept[i] : cut + 1;
        if (before > after + 1 &&
            !DATABASE_RUN(database, error, sql, SQL_INTEGER(after), SQL_INTEGER(before)))
            return false;
        after = before;
    }
    return true;
}

bool writer_thin(struct writer *writer, int64_t cut, const struct thinning *thinning, struct error *error)
{
    struct database *database = &writer->database;
    bool ok = writer_begin(writer, error) &&
              delete_others(database, "DELETE FROM allocations WHERE event > ? AND event < ?",
                            thinning->allocations, cut, error) &&
              delete_others(database, "DELETE FROM events WHERE event > ? AND event < ?", thinning->events,
                            cut, error) &&
              writer_save_events(writer, thinning->added, error) &&
              DATABASE_RUN(database, error, "UPDATE run SET trimmed_event = ?", SQL_INTEGER(cut));
    if (!writer_end(writer, ok, error))
        return false;
    writer->catalog.run.trimmed_event = cut;
    return true;
}

static bool count_pages(struct database *database, int64_t *size, int64_t *all, int64_t *vacant,
                        struct error *error)
{
    return database_number(database, "PRAGMA page_size", size, error) &&
           database_number(database, "PRAGMA page_count", all, error) &&
           database_number(database, "PRAGMA freelist_count", vacant, error);
}

bool writer_used_bytes(struct writer *writer, uint64_t *bytes, struct error *error)
{
    int64_t size, all, vacant;
    if (!count_pages(&writer->database, &size, &all, &vacant, error))
        return false;
    *bytes = (uint64_t)((all - vacant) * size);
    return true;
}

bool writer_give_back(struct writer *writer, uint64_t most_bytes, struct error *error)
{
    struct database *database = &writer->database;
    int64_t size, all, vacant;
    if (!count_pages(database, &size, &all, &vacant, error))
        return false;
    if ((uint64_t)(all * size) <= most_bytes)
        return true;
    sqlite3_stmt *statement;
    bool more = true, ok = writer_begin(writer, error) &&
                           database_start(database, "PRAGMA incremental_vacuum", NULL, 0, &statement, error);
    while (ok && more)
        ok = database_step(database, statement, &more, error);
    return writer_end(writer, ok, error);
}
