// Pages are mapped and unmapped in runs that do not pair up, so they are summed by address.
#include "lib/text.h"
#include "trace/trim/state.h"

// From this address up, the pages are mapped `step` more times than just below it.
struct edge {
    const struct event *cause;
    uint64_t address;
    int64_t step;
};

static int by_place(const void *a, const void *b)
{
    const struct edge *one = a, *two = b;
    int pools = COMPARE(one->cause->site->pool, two->cause->site->pool);
    return pools                          ? pools
           : one->address != two->address ? COMPARE(one->address, two->address)
                                          : COMPARE(one->cause->number, two->cause->number);
}

static struct event change_at(const struct edge *edge, int64_t bytes)
{
    return (struct event){.type = bytes > 0 ? EVENT_SEGMENT_MAP : EVENT_SEGMENT_UNMAP,
                          .site = edge->cause->site,
                          .address = edge->address,
                          .size = (uint64_t)llabs(bytes)};
}

// The driver's stream-ordered pool tells only of sizes. Its address is its handle.
static bool has_addresses(const struct trim *trim, const struct event *change)
{
    return !site_framework(trim->catalog, change->site)->is_driver;
}

static struct event *net_of(const struct trim *trim, const struct edge *edges)
{
    struct event *net = NULL;
    const struct edge *start = NULL;
    int64_t depth = 0, step = 0;
    FOR_EACH (edge, edges) {
        step += edge->step;
        bool last_here = edge == &arrlast(edges) || edge[1].address != edge->address ||
                         edge[1].cause->site->pool != edge->cause->site->pool;
        if (!last_here || !step)
            continue;
        if (!has_addresses(trim, edge->cause)) {
            arrput(net, change_at(edge, step));
        } else {
            if (start && depth)
                arrput(net,
                       change_at(start, (depth > 0 ? 1 : -1) * (int64_t)(edge->address - start->address)));
            start = edge;
            depth += step;
        }
        step = 0;
    }
    return net;
}

void pages_settle(struct trim *trim, const struct event *changes)
{
    struct edge *edges = NULL;
    bool unmaps = false;
    FOR_EACH (change, changes) {
        int64_t bytes = event_segment_change(change), step = bytes > 0 ? 1 : -1;
        unmaps |= bytes < 0;
        arrput(edges, ((struct edge){change, change->address, has_addresses(trim, change) ? step : bytes}));
        if (has_addresses(trim, change))
            arrput(edges, ((struct edge){change, change->address + change->size, -step}));
    }
    ARRAY_SORT(edges, by_place);
    struct event *net = net_of(trim, edges);
    if (!unmaps || arrlen(net) >= arrlen(changes)) {
        FOR_EACH (change, changes)
            arrput(trim->result.events, change->number);
        ARRAY_CLEAR(net);
    }
    // They take the places of the first changes, and unmaps go first so as to make no peak.
    const struct event *place = changes;
    for (int maps = 0; maps <= 1; maps++) {
        FOR_EACH (change, net) {
            if (maps == (change->type == EVENT_SEGMENT_MAP)) {
                change->number = place->number;
                change->time_us = place++->time_us;
                trim_add(trim, *change);
            }
        }
    }
    arrfree(net);
    arrfree(edges);
}
