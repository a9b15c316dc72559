#include "trace/store/reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trace/store/opened.h"
#include "trace/store/upgrade.h"

static bool connect(struct trace *trace, const char *path, struct error *error)
{
    return (trace->image.bytes ? database_open_image(&trace->database, path, trace->image, error)
                               : database_open(&trace->database, path, error)) &&
           upgrade_for_reading(&todays_format, &trace->database, error) && scan_prepare(trace, error);
}

static bool load(const char *path, struct image image, struct trace **opened, struct error *error)
{
    struct trace *trace = HEAP_NEW(struct trace);
    struct database *database = &trace->database;
    trace->image = image;
    catalog_init(&trace->catalog);
    if (connect(trace, path, error) && database_run(database, "BEGIN", NULL, 0, error) &&
        catalog_load(database, &trace->catalog, error) && database_run(database, "COMMIT", NULL, 0, error)) {
        *opened = trace;
        return true;
    }
    trace_close(trace);
    return false;
}

bool trace_open(const char *path, struct trace **trace, struct error *error)
{
    return load(path, (struct image){0}, trace, error);
}

// A mapping outlives the file's name, and threads and children can share it.
bool trace_open_copy(const char *path, const char *name, struct trace **trace, struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return FAIL_ERRNO(error, "%s: cannot read its copy %s", name, path);
    struct image image = {.size = (size_t)lseek(file, 0, SEEK_END)};
    image.bytes = mmap(NULL, image.size, PROT_READ, MAP_PRIVATE, file, 0);
    bool mapped = image.bytes != MAP_FAILED || FAIL_ERRNO(error, "%s: cannot map its copy %s", name, path);
    close(file);
    if (mapped && load(name, image, trace, error))
        return (*trace)->owns_image = true;
    if (mapped)
        munmap(image.bytes, image.size);
    return false;
}

static struct rows_by_gpu borrow(struct rows_by_gpu rows)
{
    return (struct rows_by_gpu){rows.partition, .borrowed = rows.partition};
}

static void release(struct rows_by_gpu rows)
{
    if (!rows.borrowed)
        partition_free(rows.partition);
}

bool trace_reopen(const struct trace *original, struct trace **opened, struct error *error)
{
    struct trace *trace = HEAP_NEW(struct trace);
    *trace = (struct trace){.catalog = original->catalog,
                            .reopened = true,
                            .births = borrow(original->births),
                            .events = borrow(original->events),
                            .image = original->image};
    sh_new_arena(trace->catalog.texts);
    if (connect(trace, trace_path(original), error)) {
        *opened = trace;
        return true;
    }
    trace_close(trace);
    return false;
}

void trace_close(struct trace *trace)
{
    database_close(&trace->database);
    if (trace->owns_image)
        munmap(trace->image.bytes, trace->image.size);
    release(trace->births);
    release(trace->events);
    if (trace->reopened)
        shfree(trace->catalog.texts);
    else
        catalog_free(&trace->catalog);
    free(trace);
}

void trace_rest(struct trace *trace)
{
    char *path = heap_copy(trace_path(trace));
    database_close(&trace->database);
    trace->database.path = path;
}

bool trace_wake(struct trace *trace, struct error *error)
{
    if (trace->database.connection)
        return true;
    char *path = trace->database.path;
    bool ok = connect(trace, path, error);
    free(path);
    return ok;
}

const char *trace_path(const struct trace *trace)
{
    return trace->database.path;
}

const struct catalog *trace_catalog(const struct trace *trace)
{
    return &trace->catalog;
}
