#include "trace/store/reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/size.h"
#include "trace/store/database.h"

// Rows are read a page at a time, so that a recording is never locked for long.
#define PAGE_ROWS "8192"

struct trace {
    struct database database;
    struct catalog catalog;
    struct image image; // of a temporary copy
    bool owns_image;
};

struct lifetime {
    struct allocation allocation;
    int64_t freed, completed; // event numbers; past the end for never
    int64_t freed_us;
    const struct site *free_site;
};

// A free or a completion that is still to come.
struct due {
    int64_t number;
    size_t slot;
    enum event_type type;
};

struct page {
    size_t at;
    int64_t after; // the last row read
    bool ended;
};

struct scan {
    struct trace *trace;
    row_id gpu;
    struct lifetime *births;
    struct event *events;
    struct page births_page, events_page;
    struct lifetime *live;
    size_t *vacant_slots;
    struct due *dues; // a binary heap, soonest first
};

static bool load(const char *path, struct image image, struct trace **opened, struct error *error)
{
    struct trace *trace = HEAP_NEW(struct trace);
    struct database *database = &trace->database;
    trace->image = image;
    catalog_init(&trace->catalog);
    if ((image.bytes ? database_open_image(database, path, image, error)
                     : database_open(database, path, error)) &&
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

static const struct site *site_at(const struct scan *scan, sqlite3_stmt *row, int column)
{
    const struct site *sites = scan->trace->catalog.sites;
    int64_t id = sqlite3_column_int64(row, column);
    return id > 0 && id < arrlen(sites) ? &sites[id] : NULL;
}

static bool wanted(const struct scan *scan, const struct site *site)
{
    return !scan->gpu || site->gpu == scan->gpu;
}

// The event that comes a column's worth after `from`; null or nonsense gives never.
static int64_t event_after(int64_t from, sqlite3_stmt *row, int column)
{
    int64_t delta = sqlite3_column_int64(row, column);
    return delta < 0 || delta > LAST_POSSIBLE_EVENT || from > LAST_POSSIBLE_EVENT ? INT64_MAX : from + delta;
}

static int64_t time_at(sqlite3_stmt *row, int column)
{
    int64_t time_us = sqlite3_column_int64(row, column);
    return MIN(MAX(time_us, 0), LAST_POSSIBLE_EVENT);
}

static bool take_birth(struct scan *scan, int64_t number, sqlite3_stmt *row)
{
    const struct site *site = site_at(scan, row, 1);
    if (!site || !wanted(scan, site))
        return site;
    struct lifetime life = {
        .allocation = {.event = number,
                       .site = site,
                       .time_us = time_at(row, 2),
                       .address = (uint64_t)sqlite3_column_int64(row, 3),
                       .size = (uint64_t)sqlite3_column_int64(row, 4)},
        .freed = event_after(number, row, 5),
        .free_site = site_at(scan, row, 7),
    };
    life.freed_us = life.allocation.time_us + time_at(row, 6);
    life.completed = event_after(life.freed, row, 8);
    arrput(scan->births, life);
    return life.allocation.size <= SIZE_LARGEST;
}

static bool take_event(struct scan *scan, int64_t number, sqlite3_stmt *row)
{
    const struct site *site = site_at(scan, row, 1);
    if (!site || !wanted(scan, site))
        return site;
    struct event event = {
        .number = number,
        .site = site,
        .time_us = time_at(row, 2),
        .type = event_type_named((const char *)sqlite3_column_text(row, 3)),
        .address = (uint64_t)sqlite3_column_int64(row, 4),
        .size = (uint64_t)sqlite3_column_int64(row, 5),
        .free_bytes = (uint64_t)sqlite3_column_int64(row, 6),
        .status = sqlite3_column_int(row, 7),
        .recovered = sqlite3_column_int(row, 8),
        .text = catalog_text(&scan->trace->catalog, (const char *)sqlite3_column_text(row, 9)),
    };
    arrput(scan->events, event);
    return event.type > EVENT_COMPLETE && event.type < EVENT_TYPE_COUNT && event.size <= SIZE_LARGEST;
}

#define PAGED(name, columns, take)                                                                           \
    {                                                                                                        \
        name,                                                                                                \
            "SELECT event, site, time_us, " columns " FROM " name                                            \
            " WHERE event > ? AND event <= ? ORDER BY event LIMIT " PAGE_ROWS,                               \
            take                                                                                             \
    }

static const struct table {
    const char *name, *sql;
    bool (*take)(struct scan *scan, int64_t number, sqlite3_stmt *row);
} births_table =
    PAGED("allocations",
          "address, size, coalesce(freed_after, -1), lifetime_us, free_site, coalesce(completed_after, -1)",
          take_birth),
  events_table =
      PAGED("events", "type, address, size, coalesce(free_bytes, -1), status, recovered, text", take_event);

static bool read_page(struct scan *scan, const struct table *table, struct page *page, struct error *error)
{
    struct database *database = &scan->trace->database;
    sqlite3_stmt *row;
    if (!database_start(
            database, table->sql,
            SQL_VALUES(SQL_INTEGER(page->after), SQL_INTEGER(scan->trace->catalog.run.last_event)), &row,
            error))
        return false;
    page->at = 0;
    page->ended = true;
    for (;;) {
        bool more;
        if (!database_step(database, row, &more, error))
            return false;
        if (!more)
            return true;
        int64_t number = sqlite3_column_int64(row, 0);
        if (number <= page->after || !table->take(scan, number, row))
            return FAIL_DAMAGED(database, error, table->name);
        page->after = number;
        page->ended = false;
    }
}

static bool fill_pages(struct scan *scan, struct error *error)
{
    while (scan->births_page.at == arrlenu(scan->births) && !scan->births_page.ended) {
        ARRAY_CLEAR(scan->births);
        if (!read_page(scan, &births_table, &scan->births_page, error))
            return false;
    }
    while (scan->events_page.at == arrlenu(scan->events) && !scan->events_page.ended) {
        ARRAY_CLEAR(scan->events);
        if (!read_page(scan, &events_table, &scan->events_page, error))
            return false;
    }
    return true;
}

static void push_due(struct scan *scan, struct due due)
{
    if (due.number > scan->trace->catalog.run.last_event)
        return;
    size_t at = arraddnindex(scan->dues, 1);
    for (; at && scan->dues[(at - 1) / 2].number > due.number; at = (at - 1) / 2)
        scan->dues[at] = scan->dues[(at - 1) / 2];
    scan->dues[at] = due;
}

static struct due pop_due(struct scan *scan)
{
    struct due soonest = scan->dues[0];
    struct due moved = arrpop(scan->dues);
    size_t count = arrlenu(scan->dues);
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && scan->dues[child + 1].number < scan->dues[child].number;
        if (scan->dues[child].number >= moved.number)
            break;
        scan->dues[at] = scan->dues[child];
    }
    scan->dues[at] = moved;
    return soonest;
}

static struct event life_event(const struct lifetime *life, enum event_type type, int64_t number)
{
    bool born = type == EVENT_ALLOCATE;
    return (struct event){
        .type = type,
        .number = number,
        .time_us = born ? life->allocation.time_us : life->freed_us,
        .site = born || !life->free_site ? life->allocation.site : life->free_site,
        .address = life->allocation.address,
        .size = life->allocation.size,
        .allocation = &life->allocation,
    };
}

static struct event next_birth(struct scan *scan)
{
    size_t slot = arrlen(scan->vacant_slots) ? arrpop(scan->vacant_slots) : arraddnindex(scan->live, 1);
    struct lifetime *life = &scan->live[slot];
    *life = scan->births[scan->births_page.at++];
    life->allocation.slot = slot;
    push_due(scan, (struct due){life->freed, slot, EVENT_FREE});
    return life_event(life, EVENT_ALLOCATE, life->allocation.event);
}

static struct event next_due(struct scan *scan)
{
    struct due due = pop_due(scan);
    const struct lifetime *life = &scan->live[due.slot];
    if (due.type == EVENT_FREE)
        push_due(scan, (struct due){life->completed, due.slot, EVENT_COMPLETE});
    else
        arrput(scan->vacant_slots, due.slot);
    return life_event(life, due.type, due.number);
}

static bool run_scan(struct scan scan, event_visitor *visit, void *context, struct error *error)
{
    bool ok;
    while ((ok = fill_pages(&scan, error))) {
        int64_t birth =
            scan.births_page.ended ? INT64_MAX : scan.births[scan.births_page.at].allocation.event;
        int64_t other = scan.events_page.ended ? INT64_MAX : scan.events[scan.events_page.at].number;
        int64_t due = arrlen(scan.dues) ? scan.dues[0].number : INT64_MAX;
        int64_t soonest = MIN(due, MIN(birth, other));
        if (soonest == INT64_MAX)
            break;
        struct event event = soonest == due     ? next_due(&scan)
                             : soonest == birth ? next_birth(&scan)
                                                : scan.events[scan.events_page.at++];
        if (!visit(context, &event))
            break;
    }
    arrfree(scan.births);
    arrfree(scan.events);
    arrfree(scan.live);
    arrfree(scan.vacant_slots);
    arrfree(scan.dues);
    return ok;
}

bool trace_scan(struct trace *trace, row_id gpu, event_visitor *visit, void *context, struct error *error)
{
    return run_scan((struct scan){.trace = trace, .gpu = gpu}, visit, context, error);
}

bool trace_scan_events(struct trace *trace, row_id gpu, event_visitor *visit, void *context,
                       struct error *error)
{
    return run_scan((struct scan){.trace = trace, .gpu = gpu, .births_page.ended = true}, visit, context,
                    error);
}
