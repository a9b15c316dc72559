#include "trace/store/database.h"

static bool save_run(struct database *database, const struct run *run, struct error *error)
{
    return DATABASE_RUN(database, error, "REPLACE INTO run VALUES (1, ?, ?, ?, ?, ?, ?, ?, ?)",
                        SQL_TEXT(GPUMEM_VERSION), SQL_TEXT(run->source), SQL_TEXT(run->command),
                        SQL_INTEGER(run->started_us), SQL_INTEGER(run->finished),
                        SQL_IF(run->exit_status >= 0, run->exit_status), SQL_INTEGER(run->last_event),
                        SQL_NONZERO(run->trimmed_event));
}

static bool save_process(struct database *database, row_id id, const struct process *process,
                         struct error *error)
{
    return DATABASE_RUN(database, error, "REPLACE INTO processes VALUES (?, ?, ?, ?, ?, ?, ?)",
                        SQL_INTEGER(id), SQL_NONZERO(process->pid), SQL_NONZERO(process->parent_pid),
                        SQL_IF(process->rank >= 0, process->rank), SQL_TEXT(process->host),
                        SQL_TEXT(process->command), SQL_INTEGER(process->lost_events));
}

static bool save_gpu(struct database *database, row_id id, const struct gpu *gpu, struct error *error)
{
    return DATABASE_RUN(database, error, "REPLACE INTO gpus VALUES (?, ?, ?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_INTEGER(gpu->process), SQL_INTEGER(gpu->ordinal), SQL_TEXT(gpu->uuid),
                        SQL_TEXT(gpu->name), SQL_NONZERO(gpu->total_bytes));
}

static bool save_pool(struct database *database, row_id id, const struct pool *pool, struct error *error)
{
    return DATABASE_RUN(
        database, error, "REPLACE INTO pools VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        SQL_INTEGER(id), SQL_INTEGER(pool->gpu), SQL_TEXT(pool->name), SQL_TEXT(pool->strategy),
        SQL_TEXT(pool->settings), SQL_NONZERO(pool->limit), SQL_INTEGER(pool->requests),
        SQL_INTEGER(pool->failures), SQL_INTEGER(pool->peak.requested), SQL_INTEGER(pool->peak.reserved),
        SQL_INTEGER(pool->last.requested), SQL_INTEGER(pool->last.reserved), SQL_INTEGER(pool->peak_event),
        SQL_INTEGER(pool->opaque));
}

static bool save_frame(struct database *database, row_id id, const struct frame *frame, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_TEXT(frame->file), SQL_NONZERO(frame->line), SQL_TEXT(frame->function),
                        SQL_TEXT(frame->module), SQL_NONZERO(frame->offset), SQL_TEXT(frame->installed_in));
}

static bool save_stack(struct database *database, row_id id, const struct stack *stack, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO stacks VALUES (?, ?, ?)", SQL_INTEGER(id),
                        SQL_NONZERO(stack->caller), SQL_INTEGER(stack->frame));
}

static bool save_site(struct database *database, row_id id, const struct site *site, struct error *error)
{
    return DATABASE_RUN(
        database, error, "INSERT INTO sites VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        SQL_INTEGER(id), SQL_INTEGER(site->process), SQL_NONZERO(site->gpu), SQL_NONZERO(site->pool),
        SQL_NONZERO(site->private_pool), SQL_NONZERO(site->thread), SQL_INTEGER(site->stream),
        SQL_TEXT(kind_name(site->kind)), SQL_TEXT(site->call), SQL_TEXT(site->library), SQL_TEXT(site->entry),
        SQL_NONZERO(site->stack), SQL_NONZERO(site->native_stack), SQL_NONZERO(site->forward_stack),
        SQL_NONZERO(site->line), SQL_INTEGER(site->backward), SQL_INTEGER(site->restored));
}

static bool save_note(struct database *database, row_id id, const struct note *note, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO notes VALUES (?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_NONZERO(note->process), SQL_INTEGER(note->gap), SQL_TEXT(note->text));
}

static bool save_fact(struct database *database, row_id id, const struct fact *fact, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO facts VALUES (?, ?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_INTEGER(fact->process), SQL_TEXT(fact->kind), SQL_TEXT(fact->name),
                        SQL_TEXT(fact->value));
}

static bool save_label(struct database *database, row_id id, const struct label *label, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_TEXT(role_name(label->role)), SQL_TEXT(label->module),
                        SQL_TEXT(label->module_class), SQL_TEXT(label->operation), SQL_TEXT(label->name));
}

static bool save_shape(struct database *database, row_id id, const struct shape *shape, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO shapes VALUES (?, ?, ?)", SQL_INTEGER(id),
                        SQL_TEXT(shape->sizes), SQL_TEXT(shape->type));
}

static bool save_walk(struct database *database, row_id id, const struct walk *walk, struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO walks VALUES (?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_INTEGER(walk->process), SQL_TEXT(walk_reason_name(walk->reason)),
                        SQL_INTEGER(walk->event));
}

static bool save_holder(struct database *database, row_id id, const struct holder_chain *holder,
                        struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO holders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        SQL_INTEGER(id), SQL_INTEGER(holder->walk), SQL_INTEGER(holder->pool),
                        SQL_TEXT(holder_kind_name(holder->kind)), SQL_TEXT(holder->name),
                        SQL_TEXT(holder->scope), SQL_INTEGER(holder->bytes), SQL_INTEGER(holder->tensors),
                        SQL_INTEGER(holder->shown_bytes), SQL_INTEGER(holder->in_library));
}

static bool save_holder_site(struct database *database, row_id id, const struct holder_site *made,
                             struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO holder_sites VALUES (?, ?, ?, ?, ?, ?, ?)",
                        SQL_INTEGER(id), SQL_INTEGER(made->holder), SQL_INTEGER(made->site),
                        SQL_NONZERO(made->label), SQL_NONZERO(made->shape), SQL_INTEGER(made->bytes),
                        SQL_INTEGER(made->tensors));
}

static bool save_source_line(struct database *database, row_id id, const struct source_line *line,
                             struct error *error)
{
    return DATABASE_RUN(database, error, "INSERT INTO source_lines VALUES (?, ?, ?)", SQL_INTEGER(id),
                        SQL_INTEGER(line->frame), SQL_TEXT(line->text));
}

#define SAVE_NEW(table, save)                                                                                \
    for (row_id id = saved->table + 1; ok && id < arrlen(catalog->table); saved->table = id++)               \
    ok = save(database, id, &catalog->table[id], error)

bool catalog_save(struct database *database, const struct catalog *catalog, struct saved_rows *saved,
                  struct error *error)
{
    bool ok = save_run(database, &catalog->run, error);
    for (row_id id = 1; ok && id < arrlen(catalog->processes); id++)
        ok = save_process(database, id, &catalog->processes[id], error);
    for (row_id id = 1; ok && id < arrlen(catalog->gpus); id++)
        ok = save_gpu(database, id, &catalog->gpus[id], error);
    for (row_id id = 1; ok && id < arrlen(catalog->pools); id++)
        ok = save_pool(database, id, &catalog->pools[id], error);
    SAVE_NEW(frames, save_frame);
    SAVE_NEW(stacks, save_stack);
    SAVE_NEW(sites, save_site);
    SAVE_NEW(notes, save_note);
    SAVE_NEW(facts, save_fact);
    SAVE_NEW(labels, save_label);
    SAVE_NEW(shapes, save_shape);
    SAVE_NEW(walks, save_walk);
    SAVE_NEW(holders, save_holder);
    SAVE_NEW(holder_sites, save_holder_site);
    SAVE_NEW(source_lines, save_source_line);
    return ok;
}
