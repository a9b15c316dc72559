#include "trace/follow/holdings.h"

#include "lib/containers.h"
#include "lib/size.h"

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
    arrput(*lines, ((struct held_line){site->line, site->backward, holding, .site = site}));
}

typedef int held_order(const void *a, const void *b, void *catalog);

static int by_site(const void *a, const void *b, void *catalog)
{
    return COMPARE(((const struct held_line *)a)->site, ((const struct held_line *)b)->site);
}

static int compare_places(const struct catalog *catalog, row_id one, row_id two)
{
    return frame_compare_lines(&catalog->frames[one], &catalog->frames[two]);
}

static int by_line(const void *a, const void *b, void *catalog)
{
    const struct held_line *one = a, *two = b;
    int order = compare_places(catalog, one->line, two->line);
    return order ? order : COMPARE(one->backward, two->backward);
}

static int by_frame(const void *a, const void *b, void *catalog)
{
    const struct held_line *one = a, *two = b;
    int order =
        compare_places(catalog, one->frame ? one->frame : one->line, two->frame ? two->frame : two->line);
    return order ? order : COMPARE(one->backward, two->backward);
}

static int by_both(const void *a, const void *b, void *catalog)
{
    int order = by_line(a, b, catalog);
    return order ? order : by_frame(a, b, catalog);
}

static int largest_first(const void *a, const void *b)
{
    const struct held_line *one = a, *two = b;
    int order = COMPARE(two->holding.bytes, one->holding.bytes);
    return order ? order
                 : COMPARE(2 * (int64_t)one->line + one->backward, 2 * (int64_t)two->line + two->backward);
}

// Makes one entry of those that are equal in this order. The largest of them speaks for it.
static void merge(struct held_line **lines, held_order *order, const struct catalog *catalog)
{
    struct held_line *list = *lines;
    size_t count = arrlenu(list), merged = 0;
    if (!count)
        return;
    qsort_r(list, count, sizeof *list, order, (void *)catalog);
    for (size_t first = 0, next = 0; first < count; first = next) {
        struct held_line largest = list[first];
        struct holding sum = {0};
        for (; next < count && !order(&list[first], &list[next], (void *)catalog); next++) {
            sum.bytes += list[next].holding.bytes;
            sum.count += list[next].holding.count;
            if (list[next].holding.bytes > largest.holding.bytes)
                largest = list[next];
        }
        largest.holding = sum;
        list[merged++] = largest;
    }
    arrsetlen(*lines, merged);
}

static void rank(struct held_line **lines, held_order *order, const struct catalog *catalog)
{
    merge(lines, by_site, catalog);
    FOR_EACH (held, *lines)
        held->frame = frame_explaining(catalog, held->site);
    merge(lines, by_both, catalog);
    FOR_EACH (held, *lines)
        held->frame_bytes = held->holding.bytes;
    merge(lines, order, catalog);
    ARRAY_SORT(*lines, largest_first);
}

void held_lines_rank(struct held_line **lines, const struct catalog *catalog)
{
    rank(lines, by_line, catalog);
}

struct line_text held_line_text(const struct catalog *catalog, const struct held_line *held)
{
    return line_explained(catalog, held->line, held->backward, held->frame,
                          held->frame_bytes < held->holding.bytes ? size_text(held->frame_bytes).text : NULL);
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
