#include "trace/model/catalog.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){.run.exit_status = -1};
    arrput(catalog->processes, (struct process){0});
    arrput(catalog->gpus, (struct gpu){0});
    arrput(catalog->pools, (struct pool){0});
    arrput(catalog->frames, (struct frame){0});
    arrput(catalog->stacks, (struct stack){0});
    arrput(catalog->sites, (struct site){0});
    arrput(catalog->notes, (struct note){0});
    arrput(catalog->facts, (struct fact){0});
    arrput(catalog->labels, (struct label){0});
    arrput(catalog->shapes, (struct shape){0});
    arrput(catalog->walks, (struct walk){0});
    arrput(catalog->holders, (struct holder_chain){0});
    arrput(catalog->holder_sites, (struct holder_site){0});
    arrput(catalog->source_lines, (struct source_line){0});
    sh_new_arena(catalog->texts);
}

static void index_add(row_id ***index, row_id owner, ptrdiff_t row)
{
    while (!*index || arrlen(*index) <= owner)
        arrput(*index, NULL);
    arrput((*index)[owner], (row_id)row);
}

static void index_free(row_id ***index)
{
    FOR_EACH (rows, *index)
        arrfree(*rows);
    arrfree(*index);
}

void catalog_free(struct catalog *catalog)
{
    arrfree(catalog->processes);
    arrfree(catalog->gpus);
    arrfree(catalog->pools);
    arrfree(catalog->frames);
    arrfree(catalog->stacks);
    arrfree(catalog->sites);
    arrfree(catalog->notes);
    arrfree(catalog->facts);
    index_free(&catalog->pools_by_gpu);
    index_free(&catalog->facts_by_process);
    arrfree(catalog->labels);
    arrfree(catalog->shapes);
    arrfree(catalog->walks);
    arrfree(catalog->holders);
    arrfree(catalog->holder_sites);
    arrfree(catalog->source_lines);
    shfree(catalog->texts);
}

struct pool *catalog_add_pool(struct catalog *catalog, struct pool pool)
{
    index_add(&catalog->pools_by_gpu, pool.gpu, arrlen(catalog->pools));
    arrput(catalog->pools, pool);
    return &arrlast(catalog->pools);
}

struct fact *catalog_add_fact(struct catalog *catalog, struct fact fact)
{
    index_add(&catalog->facts_by_process, fact.process, arrlen(catalog->facts));
    arrput(catalog->facts, fact);
    return &arrlast(catalog->facts);
}

struct fact *catalog_take_facts(struct catalog *catalog)
{
    struct fact *facts = catalog->facts;
    index_free(&catalog->facts_by_process);
    catalog->facts = NULL;
    arrput(catalog->facts, (struct fact){0});
    return facts;
}

const row_id *catalog_pools_on(const struct catalog *catalog, row_id gpu)
{
    return gpu < arrlen(catalog->pools_by_gpu) ? catalog->pools_by_gpu[gpu] : NULL;
}

const row_id *catalog_facts_of(const struct catalog *catalog, row_id process)
{
    return process < arrlen(catalog->facts_by_process) ? catalog->facts_by_process[process] : NULL;
}

const char *catalog_text(struct catalog *catalog, const char *text)
{
    if (!text)
        return NULL;
    ptrdiff_t at = shgeti(catalog->texts, text);
    if (at < 0) {
        char *clean = text_clean(heap_copy(text));
        at = shputi(catalog->texts, clean, 0);
        free(clean);
    }
    return catalog->texts[at].key;
}

bool catalog_complete(const struct catalog *catalog)
{
    bool complete = catalog->run.finished;
    FOR_EACH (process, catalog->processes)
        complete &= !process->lost_events;
    FOR_EACH (note, catalog->notes)
        complete &= !note->gap;
    return complete;
}

static bool is_own(const struct pool *pool)
{
    return pool_framework(pool)->is_driver;
}

bool catalog_note_repeats(const struct catalog *catalog, row_id note)
{
    row_id first = 1;
    while (catalog->notes[first].text != catalog->notes[note].text)
        first++;
    return first != note;
}

const char *catalog_fact(const struct catalog *catalog, row_id process, const char *kind, const char *name)
{
    const char *value = NULL;
    const row_id *ids = catalog_facts_of(catalog, process);
    FOR_EACH (id, ids) {
        const struct fact *fact = &catalog->facts[*id];
        if (text_equal(fact->kind, kind) && text_equal(fact->name, name))
            value = fact->value;
    }
    return value;
}

bool catalog_has_labels(const struct catalog *catalog)
{
    return arrlen(catalog->labels) > 1;
}

bool catalog_describes(const struct catalog *catalog, int64_t label, int64_t shape)
{
    return (uint64_t)label < arrlenu(catalog->labels) && (uint64_t)shape < arrlenu(catalog->shapes);
}

row_id catalog_walk_near(const struct catalog *catalog, row_id process, int64_t event)
{
    row_id before = 0, after = 0;
    FOR_EACH (holder, catalog->holders) {
        const struct walk *walk = &catalog->walks[holder->walk];
        if (walk->process == process && !after)
            *(walk->event < event ? &before : &after) = holder->walk;
    }
    if (!before || !after)
        return before ? before : after;
    // By the exit most tensors are gone, however few events lie between.
    bool nearer = catalog->walks[after].event - event <= event - catalog->walks[before].event;
    return nearer && catalog->walks[after].reason != WALK_EXIT ? after : before;
}

const char *catalog_source_line(const struct catalog *catalog, row_id frame)
{
    FOR_EACH (line, catalog->source_lines)
        if (line->frame && !frame_compare_lines(&catalog->frames[line->frame], &catalog->frames[frame]))
            return line->text;
    return NULL;
}

bool frame_is_only_a_name(const struct frame *frame)
{
    return frame->function && !frame->file && !(frame->module && *frame->module);
}

static const char *place_of(const struct frame *frame)
{
    return frame->file ? frame->file : frame_is_only_a_name(frame) ? frame->function : frame->module;
}

int frame_compare_lines(const struct frame *a, const struct frame *b)
{
    // The catalog has one copy of each text.
    uintptr_t place_a = (uintptr_t)place_of(a), place_b = (uintptr_t)place_of(b);
    if (place_a != place_b)
        return COMPARE(place_a, place_b);
    return a->file ? COMPARE(a->line, b->line) : COMPARE(a->offset, b->offset);
}

const char *pool_title(const struct pool *pool)
{
    const char *title = pool_framework(pool)->pool_title;
    return title ? title : pool->name;
}

bool pool_is_native(const struct catalog *catalog, row_id pool)
{
    row_id process = catalog->gpus[catalog->pools[pool].gpu].process;
    bool native = false;
    FOR_EACH (site, catalog->sites) {
        if (site->process == process && site->stack)
            return false;
        native |= site->process == process && site->native_stack;
    }
    return native;
}

bool pool_is_sized_once(const struct pool *pool)
{
    return pool_framework(pool)->sized_once;
}

bool pool_is_managed(const struct catalog *catalog, row_id pool)
{
    FOR_EACH (site, catalog->sites)
        if (site->pool == pool && site->kind == KIND_MANAGED)
            return true;
    return false;
}

bool pool_shows_segments(const struct pool *pool)
{
    return pool->peak.reserved || !pool->peak.requested;
}

bool catalog_pool_counts(const struct catalog *catalog, row_id pool)
{
    const struct pool *asked = &catalog->pools[pool];
    if (!pool || (!asked->peak.reserved && !asked->requests && !asked->failures))
        return false;
    const row_id *rivals = is_own(asked) ? catalog_pools_on(catalog, asked->gpu) : NULL;
    FOR_EACH (id, rivals) {
        const struct pool *other = &catalog->pools[*id];
        if (!is_own(other) && (other->peak.reserved || other->failures))
            return false;
    }
    return true;
}

bool pool_outranks(const struct pool *pool, const struct pool *other)
{
    if (!pool->failures != !other->failures)
        return pool->failures;
    return pool->peak.reserved > other->peak.reserved;
}

bool site_requests(const struct catalog *catalog, const struct site *site)
{
    return site->kind == KIND_REQUEST ||
           (kind_fills_pools(site->kind) && is_own(&catalog->pools[site->pool]));
}

struct level level_higher(struct level a, struct level b)
{
    return (struct level){MAX(a.requested, b.requested), MAX(a.reserved, b.reserved)};
}

static bool is_opaque_sample(const struct event *event)
{
    return event->type == EVENT_SAMPLE && !event->status;
}

void level_apply(struct level *level, const struct catalog *catalog, const struct event *event)
{
    int64_t change = event_segment_change(event);
    level->reserved =
        change < 0 ? sub_saturating(level->reserved, event->size) : level->reserved + (uint64_t)change;
    if (is_opaque_sample(event))
        level->requested = event->size;
    if (!event->allocation || event->type == EVENT_FREE || !site_requests(catalog, event->allocation->site))
        return;
    // The driver's stream-ordered pool reports its growth as segments, like any other pool.
    enum kind kind = event->allocation->site->kind;
    uint64_t own_segment = kind == KIND_REQUEST || kind == KIND_ASYNC ? 0 : event->size;
    if (event->type == EVENT_ALLOCATE) {
        level->requested += event->size;
        level->reserved += own_segment;
    } else {
        level->requested -= event->size;
        level->reserved = sub_saturating(level->reserved, own_segment);
    }
}

void waiting_apply(uint64_t *waiting, const struct catalog *catalog, const struct event *event)
{
    // Pages whose handle has been released are in use for as long as they are mapped.
    if ((event->type == EVENT_FREE || event->type == EVENT_COMPLETE) &&
        event->allocation->site->kind != KIND_PHYSICAL && site_requests(catalog, event->allocation->site))
        *waiting += event->type == EVENT_FREE ? event->size : -event->size;
}

void catalog_tally(struct catalog *catalog, const struct event *event)
{
    const struct site *site = event->site;
    if (!site->pool)
        return;
    struct pool *pool = &catalog->pools[site->pool];
    const struct framework *framework = pool_framework(pool);
    if (event->type == EVENT_SEGMENT_MAP && framework->mapping_strategy)
        pool->strategy = framework->mapping_strategy;
    else if (event->type == EVENT_ALLOCATE && is_own(pool) && (site->kind != KIND_ASYNC || !pool->requests))
        pool->strategy = site->kind == KIND_ASYNC ? "async" : "direct";
    else if (event->type == EVENT_SETTINGS && framework->strategy_for)
        pool->strategy = framework->strategy_for(event->text);
    pool->opaque |= is_opaque_sample(event);
    if (event->type == EVENT_SETTINGS)
        pool->settings = event->text;
    else if (event->type == EVENT_LIMIT)
        pool->limit = event->size;
    else if (event->type == EVENT_ALLOCATE)
        pool->requests += site_requests(catalog, site) && !site->restored;
    else if (event_out_of_memory(event))
        pool->failures += site_requests(catalog, site);
    level_apply(&pool->last, catalog, event);
    pool->peak.reserved = MAX(pool->peak.reserved, pool->last.reserved);
    uint64_t highest = is_opaque_sample(event) ? MIN(event->address, SIZE_LARGEST) : pool->last.requested;
    if (highest > pool->peak.requested) {
        pool->peak.requested = highest;
        pool->peak_event = event->number;
    }
}
