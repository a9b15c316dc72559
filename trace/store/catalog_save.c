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
    return DATABASE_RUN(database, error, "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?)", SQL_INTEGER(id),
                        SQL_TEXT(frame->file), SQL_NONZERO(frame->line), SQL_TEXT(frame->function),
                        SQL_TEXT(frame->module), SQL_NONZERO(frame->offset));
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
    for (row_id id = saved->frames + 1; ok && id < arrlen(catalog->frames); saved->frames = id++)
        ok = save_frame(database, id, &catalog->frames[id], error);
    for (row_id id = saved->stacks + 1; ok && id < arrlen(catalog->stacks); saved->stacks = id++)
        ok = save_stack(database, id, &catalog->stacks[id], error);
    for (row_id id = saved->sites + 1; ok && id < arrlen(catalog->sites); saved->sites = id++)
        ok = save_site(database, id, &catalog->sites[id], error);
    for (row_id id = saved->notes + 1; ok && id < arrlen(catalog->notes); saved->notes = id++)
        ok = save_note(database, id, &catalog->notes[id], error);
    for (row_id id = saved->facts + 1; ok && id < arrlen(catalog->facts); saved->facts = id++)
        ok = save_fact(database, id, &catalog->facts[id], error);
    return ok;
}
