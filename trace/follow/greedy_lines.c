#include "trace/follow/greedy_lines.h"

#include "lib/containers.h"
#include "lib/size.h"

static void follow_free_memory(struct greedy_line_search *search, const struct event *event)
{
    int64_t change = event_segment_change(event);
    level_apply(&search->levels[event_allocation_site(event)->pool], search->catalog, event);
    if (event->type == EVENT_MEASUREMENT && event->free_bytes != UNKNOWN_BYTES) {
        search->free_bytes = event->free_bytes;
        search->measured = true;
    } else if (change && !search->measured) {
        search->free_bytes =
            change > 0 ? sub_saturating(search->free_bytes, event->size) : search->free_bytes + event->size;
    }
}

static bool follow(void *context, const struct event *event)
{
    struct greedy_line_search *search = context;
    struct greedy_line *greedy = &search->current;
    if (event->number >= search->until)
        return false;
    follow_free_memory(search, event);
    if (!event->allocation || !site_requests(search->catalog, event->allocation->site))
        return true;
    if (event->type != EVENT_ALLOCATE || !greedy->site || greedy->site->line != event->site->line)
        *greedy = (struct greedy_line){0};
    // A pool that is sized once holds as much whatever is asked of it.
    if (event->type != EVENT_ALLOCATE || event->site->restored ||
        pool_is_sized_once(&search->catalog->pools[event->site->pool]))
        return true;
    const struct level *level = &search->levels[event->site->pool];
    // A pool's segment is checked before its request is seen, and a program's own allocation after.
    bool checked = event->site->kind == KIND_REQUEST || event->site->kind == KIND_ASYNC;
    greedy->site = event->site;
    greedy->bytes += event->size;
    greedy->free_before = greedy->bytes + sub_saturating(search->free_bytes, checked ? 0 : event->size) +
                          sub_saturating(level->reserved, level->requested);
    if (greedy->bytes > search->largest.bytes && greedy->bytes >= greedy->free_before / 5 * 4)
        search->largest = *greedy;
    return true;
}

struct follower greedy_line_start(struct greedy_line_search *search, const struct catalog *catalog,
                                  row_id gpu, int64_t until)
{
    uint64_t total = catalog->gpus[gpu].total_bytes;
    *search = (struct greedy_line_search){catalog, gpu, total ? until : 0,
                                          heap_zeroed(arrlenu(catalog->pools), sizeof(struct level)), total};
    return (struct follower){follow, search, gpu};
}

void greedy_line_end(struct greedy_line_search *search)
{
    free(search->levels);
}

struct greedy_line greedy_line_found(const struct greedy_line_search *search)
{
    bool large =
        search->largest.site && search->largest.bytes >= search->catalog->gpus[search->gpu].total_bytes / 10;
    return large ? search->largest : (struct greedy_line){0};
}

bool greedy_line_find(struct trace *trace, row_id gpu, int64_t until, struct greedy_line *greedy,
                      struct error *error)
{
    struct greedy_line_search search;
    greedy_line_start(&search, trace_catalog(trace), gpu, until);
    bool ok = trace_scan(trace, gpu, follow, &search, error);
    *greedy = greedy_line_found(&search);
    greedy_line_end(&search);
    return ok;
}
