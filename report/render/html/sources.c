#include "report/render/html/sources.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/lines.h"

// Hashed whole. For a stack: its owner, and its innermost node. For a line: its file, its number and the
// same of the frame that explains it.
struct identity {
    const char *text;
    uint64_t place, backward;
    const char *frame_file;
    int64_t frame_line;
};

struct numbering {
    struct identity key;
    int32_t value;
};

// The rows of the page's tables so far. Each map gives a row's number; nodes and frames count from 1.
struct tables {
    struct page *page;
    cJSON *lines, *frames, *nodes, *sources;
    int32_t line_count, frame_count, node_count;
    int32_t *frame_numbers, *node_numbers; // by row_id
    struct numbering *remainders;          // by owner: the source of all that have none of their own
};

static const char *owner_of(const struct catalog *catalog, const struct site *site)
{
    return site->pool ? pool_title(&catalog->pools[site->pool]) : site->library ? site->library : "driver";
}

static int32_t candidate_for(struct candidate **candidates, struct numbering **known,
                             struct identity identity, const struct site *site)
{
    if (hmgeti(*known, identity) < 0) {
        hmput(*known, identity, (int32_t)arrlen(*candidates));
        arrput(*candidates, ((struct candidate){.site = site, .number = -1}));
    }
    return hmget(*known, identity);
}

void sources_init(struct sources *sources, const struct catalog *catalog)
{
    *sources = (struct sources){0};
    struct numbering *stacks = NULL, *lines = NULL;
    FOR_EACH (site, catalog->sites) {
        struct membership member = {-1, -1};
        const struct frame *frame = &catalog->frames[site->line];
        if (site_requests(catalog, site) || (kind_fills_pools(site->kind) && !site->pool)) {
            struct identity stack = {owner_of(catalog, site), (uint64_t)site_stack(site), site->backward};
            const struct frame *explaining = &catalog->frames[frame_explaining(catalog, site)];
            struct identity line = {frame->file ? frame->file : frame->module,
                                    frame->file ? (uint64_t)frame->line : frame->offset, site->backward,
                                    explaining->file, explaining->line};
            member.stack = candidate_for(&sources->stacks, &stacks, stack, site);
            member.line = candidate_for(&sources->lines, &lines, line, site);
        }
        arrput(sources->sites, member);
    }
    hmfree(stacks);
    hmfree(lines);
}

static void hold(struct candidate *candidate, uint64_t change)
{
    candidate->bytes += change;
    if (candidate->bytes > candidate->peak_bytes)
        candidate->peak_bytes = candidate->bytes;
}

void sources_follow(struct sources *sources, const struct catalog *catalog, const struct event *event)
{
    if (!event->allocation || event->type == EVENT_FREE)
        return;
    const struct site *site = event->allocation->site;
    struct membership member = sources->sites[site - catalog->sites];
    uint64_t change = event->type == EVENT_ALLOCATE ? event->size : -event->size;
    if (member.stack < 0)
        return;
    hold(&sources->stacks[member.stack], change);
    // Bands divide the pools. What lies outside them is divided by the ledger.
    if (catalog_pool_counts(catalog, site->pool))
        hold(&sources->lines[member.line], change);
}

static int highest_first(const void *a, const void *b)
{
    const struct candidate *one = *(struct candidate *const *)a, *two = *(struct candidate *const *)b;
    return one->peak_bytes != two->peak_bytes ? COMPARE(two->peak_bytes, one->peak_bytes) : COMPARE(one, two);
}

static struct candidate **ranked(struct candidate *candidates)
{
    struct candidate **order = NULL;
    FOR_EACH (candidate, candidates)
        if (candidate->peak_bytes)
            arrput(order, candidate);
    ARRAY_SORT(order, highest_first);
    return order;
}

// A row of "lines" is its place and its function.
static int32_t line_number(struct tables *tables, struct candidate *line)
{
    struct page *page = tables->page;
    if (line->number < 0) {
        line->number = tables->line_count++;
        PAGE_ROW(tables->lines, page_text(page, site_text(page->catalog, line->site).text),
                 page_text(page, page->catalog->frames[line->site->line].function));
    }
    return line->number;
}

// A row of "frames" is its place, its function, and whether it lies in a framework.
static int32_t frame_number(struct tables *tables, row_id id)
{
    struct page *page = tables->page;
    const struct frame *frame = &page->catalog->frames[id];
    if (!tables->frame_numbers[id]) {
        tables->frame_numbers[id] = ++tables->frame_count;
        bool placed = frame->file || (frame->module && *frame->module);
        PAGE_ROW(tables->frames, page_text(page, placed ? line_text(page->catalog, id, false).text : NULL),
                 page_text(page, frame->function), frame_is_runtime(frame));
    }
    return tables->frame_numbers[id];
}

// A row of "nodes" is its caller and its frame. False where the stack does not fit.
static bool add_nodes(struct tables *tables, row_id stack)
{
    const struct stack *stacks = tables->page->catalog->stacks;
    row_id *missing = NULL;
    for (; stack && !tables->node_numbers[stack]; stack = stacks[stack].caller)
        arrput(missing, stack);
    bool fits =
        tables->node_count + arrlen(missing) <= MOST_NODES && tables->page->text_bytes < MOST_TEXT_BYTES;
    while (fits && arrlen(missing)) {
        stack = arrpop(missing);
        tables->node_numbers[stack] = ++tables->node_count;
        PAGE_ROW(tables->nodes, tables->node_numbers[stacks[stack].caller],
                 frame_number(tables, stacks[stack].frame));
    }
    arrfree(missing);
    return fits;
}

// A row of "sources" is its owner, its innermost node, its line, and whether it is in a backward pass.
static int32_t add_source(struct tables *tables, const struct site *site, int32_t node, int32_t line)
{
    struct page *page = tables->page;
    PAGE_ROW(tables->sources, page_text(page, owner_of(page->catalog, site)), node, line,
             line >= 0 && site->backward);
    return (int32_t)page->sources++;
}

static int32_t remainder_of(struct tables *tables, const struct site *site)
{
    struct identity owner = {owner_of(tables->page->catalog, site)};
    if (hmgeti(tables->remainders, owner) < 0) {
        int32_t source = add_source(tables, site, 0, -1);
        hmput(tables->remainders, owner, source);
    }
    return hmget(tables->remainders, owner);
}

void sources_choose(struct sources *sources, struct page *page)
{
    const struct catalog *catalog = page->catalog;
    struct tables tables = {
        .page = page,
        .lines = cJSON_AddArrayToObject(page->data, "lines"),
        .frames = cJSON_AddArrayToObject(page->data, "frames"),
        .nodes = cJSON_AddArrayToObject(page->data, "nodes"),
        .sources = cJSON_AddArrayToObject(page->data, "sources"),
        .frame_numbers = heap_zeroed(arrlenu(catalog->frames), sizeof(int32_t)),
        .node_numbers = heap_zeroed(arrlenu(catalog->stacks), sizeof(int32_t)),
    };
    // The first lines are the bands, as far as they matter.
    struct candidate **lines = ranked(sources->lines), **stacks = ranked(sources->stacks);
    for (size_t i = 0; i < arrlenu(lines) && i < MOST_BANDS; i++)
        if (lines[i]->peak_bytes >= MIN(lines[0]->peak_bytes / 500, 16 * MIB))
            line_number(&tables, lines[i]);
    int32_t bands = tables.line_count;
    json_count(page->data, "bands", (uint64_t)bands);
    for (size_t i = 0; i < arrlenu(stacks) && page->sources < MOST_SOURCES; i++) {
        const struct site *site = stacks[i]->site;
        struct candidate *line = &sources->lines[sources->sites[site - catalog->sites].line];
        if (add_nodes(&tables, site_stack(site)))
            stacks[i]->number =
                add_source(&tables, site, tables.node_numbers[site_stack(site)], line_number(&tables, line));
    }
    FOR_EACH (member, sources->sites) {
        struct share share = {.source = -1};
        const struct candidate *stack = member->stack < 0 ? NULL : &sources->stacks[member->stack];
        if (stack && stack->peak_bytes) {
            int32_t line = sources->lines[member->line].number;
            share.source = stack->number < 0 ? remainder_of(&tables, stack->site) : stack->number;
            share.band = line < bands ? line + 1 : 0;
        }
        arrput(page->shares, share);
    }
    arrfree(lines);
    arrfree(stacks);
    free(tables.frame_numbers);
    free(tables.node_numbers);
    hmfree(tables.remainders);
}

void sources_free(struct sources *sources)
{
    arrfree(sources->stacks);
    arrfree(sources->lines);
    arrfree(sources->sites);
}
