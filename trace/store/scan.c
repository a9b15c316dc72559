// Merges a trace's tables into one stream of events.
#include "lib/progress.h"
#include "lib/size.h"
#include "trace/store/dues.h"
#include "trace/store/leaves.h"
#include "trace/store/opened.h"

enum {
    // Rows are read a page at a time, so that a recording is never locked for long.
    PAGE_ROWS = PARTITION_BLOCK_ROWS,
    LONGEST_ALLOCATION_ROW = 256,
};

struct lifetime {
    struct allocation allocation;
    int64_t freed, completed; // event numbers; past the end for never
    int64_t freed_us;
    const struct site *free_site;
};

struct page {
    struct scan *scan;
    const struct table *table;
    void *rows;
    const struct partition *partition; // where they come from, if not from the table
    struct partition_block block;      // the next there
    size_t at, count;
    int room;      // for rows, those of other GPUs included
    int64_t after; // the last row read
    bool last, damaged;
    bool from_leaves;    // and not by a query
    uint64_t text_bytes; // of this page and all before it
};

struct scan {
    struct trace *trace;
    row_id gpu;
    struct page births, events;
    struct lifetime *live;
    uint32_t *vacant_slots;
    struct dues dues;
};

struct table {
    const char *name, *sql;
    int longest_row;
    size_t row_size, site_offset; // in a page
    // True where no more rows are wanted for now.
    bool (*take)(struct page *page, int columns, sqlite3_value **row);
};

#define BIRTH_COLUMNS                                                                                        \
    "event, site, time_us, address, size, freed_after, lifetime_us, free_site, completed_after, label, shape"
static const struct leaf_table birth_leaves = {"allocations", BIRTH_COLUMNS,
                                               (const int64_t[MOST_LEAF_COLUMNS]){[5] = -1, [8] = -1}};

static const struct site *site_at(const struct scan *scan, int64_t id)
{
    const struct site *sites = scan->trace->catalog.sites;
    return id > 0 && id < arrlen(sites) ? &sites[id] : NULL;
}

static int64_t number_or(sqlite3_value *value, int64_t otherwise)
{
    int64_t number = sqlite3_value_int64(value);
    return number || sqlite3_value_type(value) != SQLITE_NULL ? number : otherwise;
}

// Null or nonsense gives never.
static int64_t event_after(int64_t from, int64_t delta)
{
    return delta < 0 || delta > LAST_POSSIBLE_EVENT || from > LAST_POSSIBLE_EVENT ? INT64_MAX : from + delta;
}

static int64_t time_of(int64_t time_us)
{
    return MIN(MAX(time_us, 0), LAST_POSSIBLE_EVENT);
}

// The row's site; null where the row is another GPU's, or impossible.
static const struct site *admit(struct page *page, int64_t number, int64_t id)
{
    const struct site *site = site_at(page->scan, id);
    page->damaged |= number <= page->after || !site;
    page->after = number;
    page->room--;
    return !page->damaged && (!page->scan->gpu || site->gpu == page->scan->gpu) ? site : NULL;
}

static bool take_birth(void *context, const int64_t *row)
{
    struct page *page = context;
    const struct catalog *catalog = &page->scan->trace->catalog;
    // A recording has gone on since its catalog was read.
    if (row[0] > catalog->run.last_event)
        return true;
    const struct site *site = admit(page, row[0], row[1]);
    if (site) {
        struct lifetime *life = (struct lifetime *)page->rows + page->count++;
        life->allocation = (struct allocation){.event = row[0],
                                               .site = site,
                                               .time_us = time_of(row[2]),
                                               .address = (uint64_t)row[3],
                                               .size = (uint64_t)row[4],
                                               .label = (row_id)row[9],
                                               .shape = (row_id)row[10]};
        life->freed = event_after(row[0], row[5]);
        life->freed_us = life->allocation.time_us + time_of(row[6]);
        life->free_site = site_at(page->scan, row[7]);
        life->completed = event_after(life->freed, row[8]);
        page->damaged = life->allocation.size > SIZE_LARGEST ||
                        !catalog_describes(catalog, life->allocation.label, life->allocation.shape);
    }
    return page->damaged || !page->room;
}

static bool take_queried_birth(struct page *page, int columns, sqlite3_value **row)
{
    int64_t numbers[MOST_LEAF_COLUMNS] = {0};
    for (int i = 0; i < columns; i++)
        numbers[i] = number_or(row[i], birth_leaves.nulls[i]);
    return take_birth(page, numbers);
}

static bool take_event(struct page *page, int columns, sqlite3_value **row)
{
    struct trace *trace = page->scan->trace;
    for (int i = 0; i < columns; i++)
        page->text_bytes += database_text_size(row[i]);
    page->damaged = page->text_bytes > trace->database.most_text_bytes;
    const struct site *site = admit(page, sqlite3_value_int64(row[0]), sqlite3_value_int64(row[1]));
    if (site) {
        struct event *event = (struct event *)page->rows + page->count++;
        *event = (struct event){
            .number = page->after,
            .site = site,
            .time_us = time_of(sqlite3_value_int64(row[2])),
            .type = event_type_named((const char *)sqlite3_value_text(row[3])),
            .address = (uint64_t)sqlite3_value_int64(row[4]),
            .size = (uint64_t)sqlite3_value_int64(row[5]),
            .free_bytes = (uint64_t)number_or(row[6], -1),
            .status = sqlite3_value_int(row[7]),
            .recovered = sqlite3_value_int(row[8]),
            .text = catalog_text(&trace->catalog, (const char *)sqlite3_value_text(row[9])),
            .label = sqlite3_value_int(row[10]),
            .shape = sqlite3_value_int(row[11]),
        };
        page->damaged = event->type <= EVENT_COMPLETE || event->type >= EVENT_TYPE_COUNT ||
                        event->size > SIZE_LARGEST ||
                        !catalog_describes(&trace->catalog, event->label, event->shape);
    }
    return page->damaged || !page->room;
}

// A function in the WHERE clause gets its values for less than it costs to step through rows.
#define PAGED(name, columns)                                                                                 \
    name, "SELECT 1 FROM " name " NOT INDEXED WHERE event > ? AND event <= ? AND fills_page(" columns        \
          ") ORDER BY event LIMIT 1"

static const struct table births_table = {PAGED("allocations", BIRTH_COLUMNS), LONGEST_ALLOCATION_ROW,
                                          sizeof(struct lifetime), offsetof(struct lifetime, allocation.site),
                                          take_queried_birth};
static const struct table events_table = {
    PAGED("events",
          "event, site, time_us, type, address, size, free_bytes, status, recovered, text, label, shape"),
    LONGEST_ROW, sizeof(struct event), offsetof(struct event, site), take_event};

static void fills_page(sqlite3_context *call, int count, sqlite3_value **row)
{
    struct trace *trace = sqlite3_user_data(call);
    sqlite3_result_int(call, trace->filling->table->take(trace->filling, count, row));
}

bool scan_prepare(struct trace *trace, struct error *error)
{
    trace->plain_births = leaves_match(&trace->database, &birth_leaves);
    return sqlite3_create_function(trace->database.connection, "fills_page", -1,
                                   SQLITE_UTF8 | SQLITE_DIRECTONLY, trace, fills_page, NULL,
                                   NULL) == SQLITE_OK ||
           FAIL_MACHINE(error, "%s: out of memory", trace_path(trace));
}

static bool query_page(struct page *page, struct error *error)
{
    struct trace *trace = page->scan->trace;
    struct database *database = &trace->database;
    trace->filling = page;
    sqlite3_stmt *statement;
    bool stopped;
    if (!database_start(database, page->table->sql,
                        SQL_VALUES(SQL_INTEGER(page->after), SQL_INTEGER(trace->catalog.run.last_event)),
                        &statement, error))
        return false;
    sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, page->table->longest_row);
    bool ok = database_step(database, statement, &stopped, error);
    sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, LONGEST_ROW);
    sqlite3_reset(statement);
    return ok;
}

static bool read_page(struct page *page, struct error *error)
{
    struct trace *trace = page->scan->trace;
    page->at = page->count = 0;
    page->room = PAGE_ROWS;
    page->from_leaves =
        page->from_leaves && leaves_read(&trace->database, &birth_leaves, page->after, take_birth, page);
    bool ok = page->from_leaves || query_page(page, error);
    page->last = page->room > 0;
    if (page->table == &births_table)
        progress_note("reading events", (uint64_t)page->after, (uint64_t)trace->catalog.run.last_event);
    return ok && (!page->damaged || FAIL_DAMAGED(&trace->database, error, page->table->name));
}

static bool read_block(struct page *page, struct error *error)
{
    page->at = 0;
    page->count = page->block.rows;
    bool ok = partition_read(page->partition, &page->block, page->rows, error);
    page->last = !page->block.rows;
    return ok || FAIL_WITHIN(error, "%s", trace_path(page->scan->trace));
}

// After this, a page with no rows left means that its table has none.
static bool refill(struct page *page, struct error *error)
{
    while (page->at == page->count && !page->last)
        if (!(page->partition ? read_block : read_page)(page, error))
            return false;
    return true;
}

static struct page open_page(struct scan *scan, const struct table *table)
{
    return (struct page){scan, table, heap_resize(NULL, PAGE_ROWS * table->row_size),
                         .from_leaves = table == &births_table && scan->trace->plain_births};
}

// Null where there is no room for it, or the table is damaged. Scans then read the table, and report what
// they find.
static struct partition *sort_by_gpu(struct trace *trace, const struct table *table)
{
    struct scan all = {.trace = trace};
    struct page page = open_page(&all, table);
    struct partition *partition = NULL;
    struct error error;
    bool ok = partition_create(arrlenu(trace->catalog.gpus), table->row_size, &partition, &error);
    while (ok && (ok = refill(&page, &error)) && page.at < page.count) {
        const char *row = (const char *)page.rows + page.at++ * table->row_size;
        const struct site *site = *(const struct site *const *)(row + table->site_offset);
        ok = !site->gpu || partition_add(partition, (size_t)site->gpu, row, &error);
    }
    free(page.rows);
    if (ok && partition_flush(partition, &error))
        return partition;
    partition_free(partition);
    return NULL;
}

// Sorting costs a pass over the table, which a single scan would not earn back.
static struct page open_gpu_page(struct scan *scan, const struct table *table, struct rows_by_gpu *sorted)
{
    struct page page = open_page(scan, table);
    bool has_others = scan->gpu && arrlen(scan->trace->catalog.gpus) > 2;
    if (has_others && !sorted->partition && ++sorted->scans == 2)
        sorted->partition = sort_by_gpu(scan->trace, table);
    if (has_others && sorted->partition) {
        page.partition = sorted->partition;
        page.block = partition_first(page.partition, (size_t)scan->gpu);
    }
    return page;
}

static void describe(struct event *event, const struct lifetime *life, enum event_type type, int64_t number)
{
    bool born = type == EVENT_ALLOCATE;
    event->type = type;
    event->number = number;
    event->time_us = born ? life->allocation.time_us : life->freed_us;
    event->site = born || !life->free_site ? life->allocation.site : life->free_site;
    event->address = life->allocation.address;
    event->size = life->allocation.size;
    event->allocation = &life->allocation;
}

static void next_birth(struct scan *scan, struct event *event)
{
    uint32_t slot =
        arrlen(scan->vacant_slots) ? arrpop(scan->vacant_slots) : (uint32_t)arraddnindex(scan->live, 1);
    struct lifetime *life = &scan->live[slot];
    *life = ((struct lifetime *)scan->births.rows)[scan->births.at++];
    life->allocation.slot = slot;
    if (life->freed <= scan->trace->catalog.run.last_event)
        dues_add(&scan->dues, life->allocation.event, (struct due){life->freed, slot, EVENT_FREE});
    describe(event, life, EVENT_ALLOCATE, life->allocation.event);
}

static void next_due(struct scan *scan, struct due due, struct event *event)
{
    const struct lifetime *life = &scan->live[due.slot];
    if (due.type == EVENT_COMPLETE)
        arrput(scan->vacant_slots, due.slot);
    else if (life->completed <= scan->trace->catalog.run.last_event)
        dues_add(&scan->dues, due.number, (struct due){life->completed, due.slot, EVENT_COMPLETE});
    describe(event, life, due.type, due.number);
}

static bool merge(struct scan *scan, event_visitor *visit, void *context, struct error *error)
{
    struct page *births = &scan->births, *events = &scan->events;
    const struct lifetime *lives = births->rows;
    const struct event *others = events->rows;
    struct event of_life = {0};
    while (refill(births, error) && refill(events, error)) {
        int64_t birth = births->at < births->count ? lives[births->at].allocation.event : INT64_MAX;
        int64_t other = events->at < events->count ? others[events->at].number : INT64_MAX;
        const struct event *event = &of_life;
        struct due due;
        if (dues_take(&scan->dues, MIN(birth, other), &due))
            next_due(scan, due, &of_life);
        else if (other < birth)
            event = &others[events->at++];
        else if (birth != INT64_MAX)
            next_birth(scan, &of_life);
        else
            return true;
        if (!visit(context, event))
            return true;
    }
    return false;
}

// A recording waits for its readers before it trims, but not for ever, and only where there are locks.
static bool check_history(struct trace *trace, struct error *error)
{
    int64_t cut = trace->catalog.run.trimmed_event;
    return (trace->catalog.run.finished ||
            database_number(&trace->database, "SELECT trimmed_event FROM run", &cut, error)) &&
           (cut == trace->catalog.run.trimmed_event ||
            FAIL(error, "%s was trimmed by its recording while it was being read: try again",
                 trace_path(trace)));
}

static bool run_scan(struct trace *trace, row_id gpu, bool with_lives, event_visitor *visit, void *context,
                     struct error *error)
{
    struct scan scan = {.trace = trace, .gpu = gpu};
    scan.births =
        with_lives ? open_gpu_page(&scan, &births_table, &trace->births) : open_page(&scan, &births_table);
    scan.births.last = !with_lives;
    scan.events = open_gpu_page(&scan, &events_table, &trace->events);
    bool ok = merge(&scan, visit, context, error) && check_history(trace, error);
    free(scan.births.rows);
    free(scan.events.rows);
    arrfree(scan.live);
    arrfree(scan.vacant_slots);
    arrfree(scan.dues.others);
    return ok;
}

bool trace_scan(struct trace *trace, row_id gpu, event_visitor *visit, void *context, struct error *error)
{
    return run_scan(trace, gpu, true, visit, context, error);
}

bool trace_scan_events(struct trace *trace, row_id gpu, event_visitor *visit, void *context,
                       struct error *error)
{
    return run_scan(trace, gpu, false, visit, context, error);
}
