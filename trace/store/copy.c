#include "trace/store/copy.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/cleanup_files.h"
#include "trace/store/database.h"
#include "trace/store/temporary.h"
#include "trace/store/upgrade.h"

// An allocation is one row, so it waits here until its end is known.
struct lifetime {
    struct allocation allocation; // with no site where the slot is vacant
    int64_t freed, freed_us, completed;
    const struct site *free_site;
};

struct copy {
    struct database database;
    const struct site *sites;
    text_rewriter *rewrite;
    void *context;
    struct lifetime *lives; // by slot
    bool ok;
    struct error *error;
};

static bool save_life(struct copy *copy, const struct lifetime *life)
{
    const struct allocation *born = &life->allocation;
    return DATABASE_RUN(&copy->database, copy->error,
                        "INSERT INTO allocations (event, site, time_us, address, size, freed_after, "
                        "lifetime_us, free_site, completed_after, label, shape) "
                        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        SQL_INTEGER(born->event), SQL_INTEGER(born->site - copy->sites),
                        SQL_INTEGER(born->time_us), SQL_INTEGER(born->address), SQL_INTEGER(born->size),
                        SQL_IF(life->freed, life->freed - born->event),
                        SQL_IF(life->freed, life->freed_us - born->time_us),
                        SQL_NONZERO(life->free_site ? life->free_site - copy->sites : 0),
                        SQL_IF(life->completed, life->completed - life->freed), SQL_NONZERO(born->label),
                        SQL_NONZERO(born->shape));
}

static bool save_event(struct copy *copy, const struct event *event)
{
    const char *text = copy->rewrite ? copy->rewrite(copy->context, event) : event->text;
    return DATABASE_RUN(&copy->database, copy->error,
                        "INSERT INTO events (event, type, site, time_us, address, size, free_bytes, status, "
                        "recovered, text, label, shape) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        SQL_INTEGER(event->number), SQL_TEXT(event_type_name(event->type)),
                        SQL_INTEGER(event->site - copy->sites), SQL_INTEGER(event->time_us),
                        SQL_NONZERO(event->address), SQL_NONZERO(event->size),
                        SQL_IF(event->free_bytes != UNKNOWN_BYTES, event->free_bytes),
                        SQL_NONZERO(event->status), SQL_NONZERO(event->recovered), SQL_TEXT(text),
                        SQL_NONZERO(event->label), SQL_NONZERO(event->shape));
}

static bool visit(void *context, const struct event *event)
{
    struct copy *copy = context;
    if (!event->allocation)
        return copy->ok = save_event(copy, event);
    while (arrlenu(copy->lives) <= event->allocation->slot)
        arrput(copy->lives, (struct lifetime){0});
    struct lifetime *life = &copy->lives[event->allocation->slot];
    if (event->type == EVENT_ALLOCATE) {
        *life = (struct lifetime){.allocation = *event->allocation};
    } else if (event->type == EVENT_FREE) {
        life->freed = event->number;
        life->freed_us = event->time_us;
        life->free_site = event->site == life->allocation.site ? NULL : event->site;
    } else {
        life->completed = event->number;
        copy->ok = save_life(copy, life);
        life->allocation.site = NULL;
    }
    return copy->ok;
}

static bool save_rows(struct copy *copy, struct trace *trace)
{
    if (!trace_scan(trace, 0, visit, copy, copy->error))
        return false;
    FOR_EACH (life, copy->lives)
        copy->ok = copy->ok && (!life->allocation.site || save_life(copy, life));
    return copy->ok;
}

static bool create_file(struct trace_copy *file, struct error *error)
{
    *file = (struct trace_copy){0};
    char *folder;
    if (!temporary_folder(&folder, error))
        return false;
    *file = (struct trace_copy){folder, heap_format("%s/copy.db", folder)};
    cleanup_files_add(file->path);
    int made = creat(file->path, 0600);
    return (made >= 0 && close(made) == 0) || FAIL_ERRNO(error, "cannot write %s", file->path);
}

void trace_copy_remove(struct trace_copy *file)
{
    if (!file->folder)
        return;
    unlink(file->path);
    cleanup_files_forget(file->path);
    free(file->path);
    temporary_folder_remove(file->folder);
}

bool trace_copy(struct trace *trace, const struct catalog *catalog, text_rewriter *rewrite, void *context,
                struct trace_copy *file, struct error *error)
{
    if (!create_file(file, error))
        return false;
    struct copy copy = {.sites = trace_catalog(trace)->sites,
                        .rewrite = rewrite,
                        .context = context,
                        .ok = true,
                        .error = error};
    struct database *database = &copy.database;
    // Rows come in the order of their ends, which leaves pages part empty until the vacuum. Its journal
    // would be as large as the file.
    bool ok =
        database_connect(database, file->path, error) && format_create(&todays_format, database, error) &&
        database_number(database, "PRAGMA journal_mode = OFF", &(int64_t){0}, error) &&
        database_run(database, "BEGIN", NULL, 0, error) &&
        catalog_save(database, catalog, &(struct saved_rows){0}, error) && save_rows(&copy, trace) &&
        database_run(database, "COMMIT", NULL, 0, error) && database_run(database, "VACUUM", NULL, 0, error);
    database_close(database);
    arrfree(copy.lives);
    return ok;
}
