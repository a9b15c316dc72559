#include "trace/store/writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/files.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/julia.h"
#include "trace/model/lines.h"
#include "trace/model/recovery.h"
#include "trace/store/upgrade.h"
#include "trace/store/writer_state.h"

enum {
    ROWS_PER_COMMIT = 1 << 16,
    MOST_OPEN_FAILURES = 256,
};

bool writer_create(const char *path, struct writer **created, struct error *error)
{
    char *draft;
    if (!file_draft(path, &draft, error))
        return false;
    struct writer *writer = HEAP_NEW(struct writer);
    writer->path = heap_copy(path);
    writer->draft = draft;
    catalog_init(&writer->catalog);
    if (!database_connect(&writer->database, draft, error) ||
        !database_run(&writer->database, "PRAGMA auto_vacuum = INCREMENTAL", NULL, 0, error) ||
        !format_create(&todays_format, &writer->database, error)) {
        writer_close(writer);
        return false;
    }
    *created = writer;
    return true;
}

bool writer_move(struct writer *writer, const char *path, struct error *error)
{
    // SQLite names its journal after the path that it opened.
    database_close(&writer->database);
    char *copy = heap_copy(path);
    if (!file_replace(writer->draft ? writer->draft : writer->path, path, error)) {
        free(copy);
        return false;
    }
    free(writer->draft);
    free(writer->path);
    writer->draft = NULL;
    writer->path = copy;
    return true;
}

bool writer_publish(struct writer *writer, struct error *error)
{
    return writer_move(writer, writer->path, error);
}

void writer_forget_rows(struct writer *writer)
{
    FOR_EACH (name, writer->phase_names)
        free(*name);
    arrfree(writer->phase_names);
    ARRAY_CLEAR(writer->births);
    ARRAY_CLEAR(writer->changes);
    ARRAY_CLEAR(writer->events);
    ARRAY_CLEAR(writer->recoveries);
}

void writer_close(struct writer *writer)
{
    writer_forget_rows(writer);
    database_close(&writer->database);
    if (writer->draft)
        file_discard(writer->draft);
    free(writer->draft);
    free(writer->path);
    catalog_free(&writer->catalog);
    hmfree(writer->frame_ids);
    hmfree(writer->stack_ids);
    hmfree(writer->site_ids);
    hmfree(writer->label_ids);
    hmfree(writer->shape_ids);
    hmfree(writer->live);
    arrfree(writer->spaces);
    arrfree(writer->open_failures);
    arrfree(writer->births);
    arrfree(writer->changes);
    arrfree(writer->events);
    arrfree(writer->recoveries);
    free(writer);
}

const char *writer_path(const struct writer *writer)
{
    return writer->path;
}

struct catalog *writer_catalog(struct writer *writer)
{
    return &writer->catalog;
}

row_id writer_gpu(struct writer *writer, row_id process, int ordinal)
{
    struct catalog *catalog = &writer->catalog;
    for (row_id id = (row_id)arrlen(catalog->gpus) - 1; id; id--)
        if (catalog->gpus[id].process == process && catalog->gpus[id].ordinal == ordinal)
            return id;
    arrput(catalog->gpus, ((struct gpu){.process = process, .ordinal = ordinal}));
    return (row_id)arrlen(catalog->gpus) - 1;
}

row_id writer_pool(struct writer *writer, row_id gpu, enum framework_id framework)
{
    struct catalog *catalog = &writer->catalog;
    for (row_id id = (row_id)arrlen(catalog->pools) - 1; id; id--)
        if (catalog->pools[id].gpu == gpu && catalog->pools[id].framework == framework)
            return id;
    catalog_add_pool(catalog, (struct pool){.gpu = gpu,
                                            .framework = framework,
                                            .name = catalog_text(catalog, frameworks[framework].name),
                                            .strategy = frameworks[framework].strategy});
    return (row_id)arrlen(catalog->pools) - 1;
}

row_id writer_stack(struct writer *writer, row_id caller, struct frame frame)
{
    struct catalog *catalog = &writer->catalog;
    frame.file = catalog_text(catalog, frame.file);
    frame.function = catalog_text(catalog, frame.function);
    frame.module = catalog_text(catalog, frame.module);
    frame.installed_in = catalog_text(catalog, frame.installed_in);
    struct stack stack = {.caller = caller, .frame = hmget(writer->frame_ids, frame)};
    if (!stack.frame) {
        stack.frame = (row_id)arrlen(catalog->frames);
        arrput(catalog->frames, frame);
        hmput(writer->frame_ids, frame, stack.frame);
    }
    row_id id = hmget(writer->stack_ids, stack);
    if (!id) {
        id = (row_id)arrlen(catalog->stacks);
        arrput(catalog->stacks, stack);
        hmput(writer->stack_ids, stack, id);
    }
    return id;
}

row_id writer_site(struct writer *writer, struct site site)
{
    struct catalog *catalog = &writer->catalog;
    site.call = catalog_text(catalog, site.call);
    site.library = catalog_text(catalog, site.library);
    site.entry = catalog_text(catalog, site.entry);
    row_id id = hmget(writer->site_ids, site);
    if (!id) {
        id = (row_id)arrlen(catalog->sites);
        hmput(writer->site_ids, site, id);
        site.line = line_choose(catalog, &site);
        arrput(catalog->sites, site);
    }
    return id;
}

row_id writer_label(struct writer *writer, struct label label)
{
    struct catalog *catalog = &writer->catalog;
    // The texts are mostly the catalog's already.
    row_id id = hmget(writer->label_ids, label);
    if (id)
        return id;
    label.module = catalog_text(catalog, label.module);
    label.module_class = catalog_text(catalog, label.module_class);
    label.operation = catalog_text(catalog, label.operation);
    label.name = catalog_text(catalog, label.name);
    id = hmget(writer->label_ids, label);
    if (!id) {
        id = (row_id)arrlen(catalog->labels);
        arrput(catalog->labels, label);
        hmput(writer->label_ids, label, id);
    }
    return id;
}

row_id writer_shape(struct writer *writer, struct shape shape)
{
    struct catalog *catalog = &writer->catalog;
    shape = (struct shape){catalog_text(catalog, shape.sizes), catalog_text(catalog, shape.type)};
    row_id id = hmget(writer->shape_ids, shape);
    if (!id) {
        id = (row_id)arrlen(catalog->shapes);
        arrput(catalog->shapes, shape);
        hmput(writer->shape_ids, shape, id);
    }
    return id;
}

void writer_note(struct writer *writer, row_id process, bool gap, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    arrput(writer->catalog.notes, ((struct note){process, gap, catalog_text(&writer->catalog, text)}));
}

void writer_fact(struct writer *writer, struct fact fact)
{
    struct catalog *catalog = &writer->catalog;
    fact.kind = catalog_text(catalog, fact.kind);
    fact.name = catalog_text(catalog, fact.name);
    fact.value = catalog_text(catalog, fact.value);
    if (catalog_fact(catalog, fact.process, fact.kind, fact.name) != fact.value)
        catalog_add_fact(catalog, fact);
}

static void tally_life(struct writer *writer, enum event_type type, const struct lifetime *life)
{
    struct allocation allocation = {.site = &writer->catalog.sites[life->site]};
    struct event event = {.type = type,
                          .number = life->born,
                          .site = allocation.site,
                          .size = life->size,
                          .allocation = &allocation};
    catalog_tally(&writer->catalog, &event);
    pulse_follow(&writer->pulse, &writer->catalog, &event);
}

static bool same_thread(const struct site *a, const struct site *b)
{
    return a->process == b->process && a->thread == b->thread;
}

// Whether the two ask for the same thing from the same source.
static bool same_asking(const struct site *a, const struct site *b)
{
    return same_thread(a, b) && a->pool == b->pool && a->library == b->library && a->kind == b->kind;
}

static void close_failure(struct writer *writer, ptrdiff_t at, bool recovered)
{
    struct catalog *catalog = &writer->catalog;
    const struct site *failed = &catalog->sites[writer->open_failures[at].site];
    if (recovered) {
        arrput(writer->recoveries, writer->open_failures[at].event);
        catalog->pools[failed->pool].failures -= site_requests(catalog, failed);
    }
    arrdel(writer->open_failures, at);
}

static void judge_failures(struct writer *writer, const struct site *next)
{
    for (ptrdiff_t i = arrlen(writer->open_failures) - 1; i >= 0; i--) {
        const struct open_failure *failure = &writer->open_failures[i];
        const struct site *failed = &writer->catalog.sites[failure->site];
        if (same_asking(failed, next) || julia_tries_again(&writer->catalog, failed, next))
            close_failure(writer, i, failure_recovered(&writer->catalog, failed, next, failure->freed_since));
    }
}

// Of CUDA.jl's tries at one call, only the last can have failed for good.
static void supersede_tries(struct writer *writer, const struct site *next)
{
    for (ptrdiff_t i = arrlen(writer->open_failures) - 1; i >= 0; i--) {
        const struct site *failed = &writer->catalog.sites[writer->open_failures[i].site];
        if (julia_tries_again(&writer->catalog, failed, next))
            close_failure(writer, i, true);
        else if (same_asking(failed, next))
            close_failure(writer, i, false);
    }
}

void writer_overcome(struct writer *writer, row_id site)
{
    const struct site *now = &writer->catalog.sites[site];
    for (ptrdiff_t i = arrlen(writer->open_failures) - 1; i >= 0; i--) {
        const struct site *failed = &writer->catalog.sites[writer->open_failures[i].site];
        bool same_call = now->call == now->entry ? failed->entry == now->entry : failed->call == now->call;
        if (same_thread(failed, now) && same_call &&
            (failed->line == now->line || (now->stack && failed->stack == now->stack)))
            close_failure(writer, i, true);
    }
}

void writer_allocate(struct writer *writer, struct address_key place, row_id site, int64_t time_us,
                     uint64_t size)
{
    writer_release(writer, place, 0, time_us);
    struct lifetime life = {.born = ++writer->catalog.run.last_event,
                            .born_us = time_us,
                            .address = place.address,
                            .size = MIN(size, SIZE_LARGEST),
                            .site = site};
    hmputs(writer->live, ((struct live){.key = place, .life = life, .birth_row = arrlenu(writer->births)}));
    arrput(writer->births, life);
    while (arrlen(writer->spaces) <= site)
        arrput(writer->spaces, 0);
    writer->spaces[site] = place.space;
    tally_life(writer, EVENT_ALLOCATE, &life);
    judge_failures(writer, &writer->catalog.sites[site]);
}

uint64_t writer_held(struct writer *writer, struct address_key place)
{
    const struct live *live = hmgetp_null(writer->live, place);
    return live ? live->life.size : 0;
}

struct allocation writer_allocation(struct writer *writer, struct address_key place)
{
    const struct live *live = hmgetp_null(writer->live, place);
    if (!live)
        return (struct allocation){0};
    const struct lifetime *life = &live->life;
    return (struct allocation){.event = life->born,
                               .time_us = life->born_us,
                               .address = life->address,
                               .size = life->size,
                               .site = &writer->catalog.sites[life->site],
                               .label = life->label,
                               .shape = life->shape};
}

static void save_change(struct writer *writer, const struct live *live)
{
    if (live->life.born > writer->committed_event)
        writer->births[live->birth_row] = live->life;
    else
        arrput(writer->changes, live->life);
}

void writer_describe(struct writer *writer, struct address_key place, row_id label, row_id shape)
{
    struct live *live = hmgetp_null(writer->live, place);
    if (!live || (live->life.label == label && live->life.shape == shape))
        return;
    live->life.label = label;
    live->life.shape = shape;
    save_change(writer, live);
}

// Ends an allocation's life by a free, a completion or both.
static void end_life(struct writer *writer, struct address_key place, row_id site, int64_t time_us,
                     bool completes)
{
    struct live *live = hmgetp_null(writer->live, place);
    if (!live)
        return;
    struct lifetime *life = &live->life;
    int64_t number = ++writer->catalog.run.last_event;
    if (!life->freed) {
        life->freed = number;
        life->freed_us = time_us;
        life->free_site = site;
        FOR_EACH (failure, writer->open_failures)
            failure->freed_since |=
                same_asking(&writer->catalog.sites[failure->site], &writer->catalog.sites[life->site]);
    }
    life->completed = completes ? number : 0;
    save_change(writer, live);
    if (completes) {
        tally_life(writer, EVENT_COMPLETE, life);
        (void)hmdel(writer->live, place);
    }
}

void writer_free(struct writer *writer, struct address_key place, row_id site, int64_t time_us)
{
    end_life(writer, place, site, time_us, false);
}

void writer_release(struct writer *writer, struct address_key place, row_id site, int64_t time_us)
{
    end_life(writer, place, site, time_us, true);
}

void writer_event(struct writer *writer, row_id site, struct event event)
{
    struct catalog *catalog = &writer->catalog;
    event.number = ++catalog->run.last_event;
    event.site = &catalog->sites[site];
    event.size = MIN(event.size, SIZE_LARGEST);
    if (event.type == EVENT_PHASE_BEGIN && event.text) {
        arrput(writer->phase_names, text_clean(heap_copy(event.text)));
        event.text = arrlast(writer->phase_names);
    } else {
        event.text = catalog_text(catalog, event.text);
    }
    catalog_tally(catalog, &event);
    pulse_follow(&writer->pulse, catalog, &event);
    if (event_out_of_memory(&event) && julia_try_of(catalog, event.site).asker)
        supersede_tries(writer, event.site);
    // A program that fails without end must not slow us down. The oldest then stay as they are.
    if (arrlen(writer->open_failures) == MOST_OPEN_FAILURES)
        close_failure(writer, 0, false);
    if (event_out_of_memory(&event) || event.type == EVENT_LIBRARY_FAILURE)
        arrput(writer->open_failures, ((struct open_failure){.event = event.number, .site = site}));
    arrput(writer->events, ((struct event_row){event, site}));
}

struct pulse *writer_pulse(struct writer *writer)
{
    return &writer->pulse;
}

bool writer_full(const struct writer *writer)
{
    return arrlen(writer->births) + arrlen(writer->changes) + arrlen(writer->events) >= ROWS_PER_COMMIT;
}
