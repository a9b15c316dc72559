#include "trace/store/reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trace/store/opened.h"
#include "trace/store/upgrade.h"

static bool load(const char *path, struct image image, struct trace **opened, struct error *error)
{
    struct trace *trace = HEAP_NEW(struct trace);
    struct database *database = &trace->database;
    trace->image = image;
    catalog_init(&trace->catalog);
    if ((image.bytes ? database_open_image(database, path, image, error)
                     : database_open(database, path, error)) &&
        upgrade_for_reading(&todays_format, database, error) && scan_prepare(trace, error) &&
        database_run(database, "BEGIN", NULL, 0, error) && catalog_load(database, &trace->catalog, error) &&
        database_run(database, "COMMIT", NULL, 0, error)) {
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

bool trace_reopen(const struct trace *original, struct trace **trace, struct error *error)
{
    if (!load(trace_path(original), original->image, trace, error))
        return false;
    // A recording may have gone on since.
    (*trace)->catalog.run.last_event = original->catalog.run.last_event;
    return true;
}

void trace_close(struct trace *trace)
{
    database_close(&trace->database);
    if (trace->owns_image)
        munmap(trace->image.bytes, trace->image.size);
    catalog_free(&trace->catalog);
    free(trace);
}

const char *trace_path(const struct trace *trace)
{
    return trace->database.path;
}

const struct catalog *trace_catalog(const struct trace *trace)
{
    return &trace->catalog;
}
