#include "lib/size.h"
#include "trace/model/lines.h"
#include "trace/store/database.h"

// Reads one row from left to right, and remembers whether all of it made sense.
struct row {
    struct catalog *catalog;
    sqlite3_stmt *statement;
    int column;
    bool valid;
};

static int64_t integer(struct row *row)
{
    return sqlite3_column_int64(row->statement, row->column++);
}

static int64_t within(struct row *row, int64_t lowest, int64_t highest)
{
    int64_t number = integer(row);
    row->valid &= number >= lowest && number <= highest;
    return number;
}

static uint64_t bytes(struct row *row)
{
    return (uint64_t)within(row, 0, SIZE_UNLIMITED);
}

static const char *text(struct row *row)
{
    return catalog_text(row->catalog, (const char *)sqlite3_column_text(row->statement, row->column++));
}

static const char *required_text(struct row *row)
{
    const char *result = text(row);
    row->valid &= result != NULL;
    return result;
}

// Only rows loaded before can be referred to, so stacks cannot form a cycle.
#define OPTIONAL(row, table) ((row_id)within(row, 0, arrlen((row)->catalog->table) - 1))
#define REQUIRED(row, table) ((row_id)within(row, 1, arrlen((row)->catalog->table) - 1))

static void load_run(struct row *row)
{
    struct run *run = &row->catalog->run;
    run->source = required_text(row);
    run->command = text(row);
    run->started_us = integer(row);
    run->finished = integer(row);
    run->exit_status = (int)integer(row);
    run->last_event = within(row, 0, LAST_POSSIBLE_EVENT);
    run->trimmed_event = within(row, 0, run->last_event);
}

static void load_process(struct row *row)
{
    struct process process = {.pid = (int)integer(row)};
    process.parent_pid = (int)integer(row);
    process.rank = (int)integer(row);
    process.host = text(row);
    process.command = text(row);
    process.lost_events = bytes(row);
    arrput(row->catalog->processes, process);
}

static void load_gpu(struct row *row)
{
    struct gpu gpu = {.process = REQUIRED(row, processes)};
    gpu.ordinal = (int)integer(row);
    gpu.uuid = text(row);
    gpu.name = text(row);
    gpu.total_bytes = bytes(row);
    arrput(row->catalog->gpus, gpu);
}

static void load_pool(struct row *row)
{
    struct pool pool = {.gpu = REQUIRED(row, gpus)};
    pool.name = required_text(row);
    pool.framework = framework_named(pool.name);
    pool.strategy = required_text(row);
    pool.settings = text(row);
    pool.limit = bytes(row);
    pool.requests = bytes(row);
    pool.failures = bytes(row);
    pool.peak.requested = bytes(row);
    pool.peak.reserved = bytes(row);
    pool.last.requested = bytes(row);
    pool.last.reserved = bytes(row);
    pool.peak_event = within(row, 0, LAST_POSSIBLE_EVENT);
    pool.opaque = integer(row);
    if (row->valid)
        catalog_add_pool(row->catalog, pool);
}

static void load_frame(struct row *row)
{
    struct frame frame = {.file = text(row)};
    frame.line = integer(row);
    frame.function = text(row);
    frame.module = text(row);
    frame.offset = (uint64_t)integer(row);
    frame.installed_in = text(row);
    arrput(row->catalog->frames, frame);
}

static void load_stack(struct row *row)
{
    struct stack stack = {.caller = OPTIONAL(row, stacks)};
    stack.frame = REQUIRED(row, frames);
    arrput(row->catalog->stacks, stack);
}

static void load_site(struct row *row)
{
    struct site site = {.process = REQUIRED(row, processes)};
    site.gpu = OPTIONAL(row, gpus);
    site.pool = OPTIONAL(row, pools);
    site.private_pool = (uint64_t)integer(row);
    site.thread = (int32_t)integer(row);
    site.stream = (uint64_t)integer(row);
    site.kind = kind_named(text(row));
    row->valid &= site.kind != KIND_COUNT;
    site.call = text(row);
    site.library = text(row);
    site.entry = text(row);
    site.stack = OPTIONAL(row, stacks);
    site.native_stack = OPTIONAL(row, stacks);
    site.forward_stack = OPTIONAL(row, stacks);
    site.line = OPTIONAL(row, frames);
    site.backward = integer(row) != 0;
    site.restored = integer(row) != 0;
    if (row->valid)
        site.line = line_amend(row->catalog, &site);
    arrput(row->catalog->sites, site);
}

static void load_note(struct row *row)
{
    struct note note = {.process = OPTIONAL(row, processes)};
    note.gap = integer(row);
    note.text = required_text(row);
    arrput(row->catalog->notes, note);
}

static void load_fact(struct row *row)
{
    struct fact fact = {.process = REQUIRED(row, processes)};
    fact.kind = required_text(row);
    fact.name = required_text(row);
    fact.value = required_text(row);
    if (row->valid)
        catalog_add_fact(row->catalog, fact);
}

static void load_label(struct row *row)
{
    struct label label = {.role = role_named(text(row))};
    row->valid &= label.role != ROLE_COUNT;
    label.module = text(row);
    label.module_class = text(row);
    label.operation = text(row);
    label.name = text(row);
    arrput(row->catalog->labels, label);
}

static void load_shape(struct row *row)
{
    struct shape shape = {.sizes = required_text(row)};
    shape.type = text(row);
    arrput(row->catalog->shapes, shape);
}

static void load_walk(struct row *row)
{
    struct walk walk = {.process = REQUIRED(row, processes)};
    walk.reason = walk_reason_named(text(row));
    row->valid &= walk.reason != WALK_REASON_COUNT;
    walk.event = within(row, 0, LAST_POSSIBLE_EVENT);
    arrput(row->catalog->walks, walk);
}

static void load_holder(struct row *row)
{
    struct holder_chain holder = {.walk = REQUIRED(row, walks)};
    holder.pool = REQUIRED(row, pools);
    holder.kind = holder_kind_named(text(row));
    row->valid &= holder.kind != HOLDER_KIND_COUNT;
    holder.name = required_text(row);
    holder.scope = text(row);
    holder.bytes = bytes(row);
    holder.tensors = bytes(row);
    holder.shown_bytes = bytes(row);
    holder.in_library = within(row, 0, 1);
    arrput(row->catalog->holders, holder);
}

static void load_holder_site(struct row *row)
{
    struct holder_site made = {.holder = REQUIRED(row, holders)};
    made.site = REQUIRED(row, sites);
    made.label = OPTIONAL(row, labels);
    made.shape = OPTIONAL(row, shapes);
    made.bytes = bytes(row);
    made.tensors = bytes(row);
    arrput(row->catalog->holder_sites, made);
}

static void load_source_line(struct row *row)
{
    struct source_line line = {.frame = REQUIRED(row, frames)};
    line.text = required_text(row);
    arrput(row->catalog->source_lines, line);
}

#define TABLE(name, columns, load)                                                                           \
    {                                                                                                        \
        name, "SELECT id, " columns " FROM " name " ORDER BY id", load                                       \
    }

static const struct table {
    const char *name, *sql;
    void (*load)(struct row *row);
} tables[] = {
    TABLE("run",
          "source, command, started_us, finished, coalesce(exit_status, -1), last_event, trimmed_event",
          load_run),
    TABLE("processes", "pid, parent_pid, coalesce(rank, -1), host, command, lost_events", load_process),
    TABLE("gpus", "process, ordinal, uuid, name, total_bytes", load_gpu),
    TABLE("pools",
          "gpu, name, strategy, settings, limit_bytes, requests, failures, peak_requested_bytes, "
          "peak_reserved_bytes, final_requested_bytes, final_reserved_bytes, peak_event, opaque",
          load_pool),
    TABLE("frames", "file, line, function, module, module_offset, installed_in", load_frame),
    TABLE("stacks", "caller, frame", load_stack),
    TABLE(
        "sites",
        "process, gpu, pool, private_pool, thread, stream, kind, call, library, entry, stack, native_stack, "
        "forward_stack, line, backward, restored",
        load_site),
    TABLE("notes", "process, gap, text", load_note),
    TABLE("facts", "process, kind, name, value", load_fact),
    TABLE("labels", "role, module_path, module_class, operator, tensor_name", load_label),
    TABLE("shapes", "sizes, dtype", load_shape),
    TABLE("walks", "process, reason, event", load_walk),
    TABLE("holders", "walk, pool, kind, name, scope, bytes, tensors, shown_bytes, in_library", load_holder),
    TABLE("holder_sites", "holder, site, label, shape, bytes, tensors", load_holder_site),
    TABLE("source_lines", "frame, text", load_source_line),
};

static bool load_table(struct database *database, const struct table *table, struct catalog *catalog,
                       struct error *error)
{
    sqlite3_stmt *statement;
    if (!database_start(database, table->sql, NULL, 0, &statement, error))
        return false;
    for (int64_t id = 1;; id++) {
        bool more;
        if (!database_step(database, statement, &more, error))
            return false;
        if (!more)
            return true;
        struct row row = {.catalog = catalog, .statement = statement, .valid = true};
        within(&row, id, id);
        table->load(&row);
        if (!row.valid)
            return FAIL_DAMAGED(database, error, table->name);
    }
}

bool catalog_load(struct database *database, struct catalog *catalog, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!load_table(database, &tables[i], catalog, error))
            return false;
    return catalog->run.source || FAIL(error, "%s is damaged: its table 'run' is empty", database->path);
}
