#include "trace/follow/holdings.h"

#include "lib/containers.h"

struct holding *holdings_create(const struct catalog *catalog)
{
    return heap_zeroed(arrlenu(catalog->sites), sizeof(struct holding));
}

void holdings_follow(struct holding *holdings, const struct catalog *catalog, const struct event *event)
{
    if (!event->allocation || event->type == EVENT_FREE)
        return;
    struct holding *holding = &holdings[event->allocation->site - catalog->sites];
    bool born = event->type == EVENT_ALLOCATE;
    holding->bytes += born ? event->size : -event->size;
    holding->count += born ? 1 : UINT64_MAX;
}

void held_lines_add(struct held_line **lines, const struct site *site, struct holding holding)
{
    arrput(*lines, ((struct held_line){site->line, site->backward, holding}));
}

static int by_line(const void *a, const void *b, void *catalog)
{
    const struct held_line *one = a, *two = b;
    int order = frame_compare_lines(&((const struct catalog *)catalog)->frames[one->line],
                                    &((const struct catalog *)catalog)->frames[two->line]);
    return order ? order : COMPARE(one->backward, two->backward);
}

static int largest_first(const void *a, const void *b)
{
    const struct held_line *one = a, *two = b;
    int order = COMPARE(two->holding.bytes, one->holding.bytes);
    return order ? order
                 : COMPARE(2 * (int64_t)one->line + one->backward, 2 * (int64_t)two->line + two->backward);
}

void held_lines_rank(struct held_line **lines, const struct catalog *catalog)
{
    struct held_line *list = *lines;
    if (!arrlen(list))
        return;
    qsort_r(list, arrlenu(list), sizeof *list, by_line, (void *)catalog);
    size_t last = 0;
    for (size_t i = 1; i < arrlenu(list); i++) {
        if (by_line(&list[last], &list[i], (void *)catalog)) {
            list[++last] = list[i];
        } else {
            list[last].holding.bytes += list[i].holding.bytes;
            list[last].holding.count += list[i].holding.count;
        }
    }
    arrsetlen(*lines, last + 1);
    ARRAY_SORT(*lines, largest_first);
}

struct held_line *held_lines_of_pool(const struct holding *holdings, const struct catalog *catalog,
                                     row_id pool)
{
    struct held_line *lines = NULL;
    FOR_EACH (site, catalog->sites)
        if (site->pool == pool && holdings[site - catalog->sites].count && site_requests(catalog, site))
            held_lines_add(&lines, site, holdings[site - catalog->sites]);
    held_lines_rank(&lines, catalog);
    return lines;
}
