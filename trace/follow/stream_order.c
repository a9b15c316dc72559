#include "trace/follow/stream_order.h"

#include "lib/containers.h"
#include "lib/size.h"

#define HOST ORDER_ALL_STREAMS
#define ANY_STREAM ORDER_ALL_STREAMS

static void cover(struct coverage **map, uint64_t key, uint64_t stream, int64_t event)
{
    struct covered *covered = hmget(*map, key);
    int64_t latest = MAX(hmget(covered, stream), event);
    hmput(covered, stream, latest);
    hmput(*map, key, covered);
}

static void cover_all(struct coverage **map, uint64_t key, const struct covered *others)
{
    for (ptrdiff_t i = 0; i < hmlen(others); i++)
        cover(map, key, others[i].key, others[i].value);
}

// All that is done once the work that is on this stream now is.
static void cover_stream(struct stream_order *order, struct coverage **map, uint64_t key, uint64_t stream,
                         int64_t now)
{
    cover_all(map, key, hmget(order->streams, stream));
    cover(map, key, stream, now);
}

void stream_order_follow(struct stream_order *order, const struct event *event)
{
    uint64_t stream = event->site->stream;
    if (event->type == EVENT_NON_BLOCKING) {
        hmput(order->non_blocking, stream, true);
    } else if (event->type == EVENT_FREE && event->allocation->site->kind == KIND_STREAM) {
        (void)hmdel(order->non_blocking, event->address);
    } else if (event->type == EVENT_SIGNAL) {
        struct covered *old = hmget(order->signals, event->address);
        hmfree(old);
        hmput(order->signals, event->address, NULL);
        cover_stream(order, &order->signals, event->address, stream, event->number);
    } else if (event->type != EVENT_ORDER) {
        return;
    } else if (event->status == AWAITED_EVENT && hmgeti(order->signals, event->address) >= 0) {
        cover_all(&order->streams, stream, hmget(order->signals, event->address));
    } else if (event->status == AWAITED_STREAM && event->address != stream) {
        cover_stream(order, &order->streams, stream, event->address, event->number);
    } else {
        // An event that we never saw recorded may stand for anything.
        cover(&order->streams, stream, ANY_STREAM, event->number);
    }
}

static bool has_waited(struct stream_order *order, uint64_t waiter, uint64_t stream, int64_t event)
{
    ptrdiff_t at = hmgeti(order->streams, waiter);
    return at >= 0 && (hmget(order->streams[at].value, stream) > event ||
                       hmget(order->streams[at].value, ANY_STREAM) > event);
}

bool stream_order_holds(struct stream_order *order, uint64_t earlier, int64_t event, uint64_t later)
{
    // Work on the legacy stream orders all blocking streams, so they get the benefit of the doubt.
    bool blocking = !hmget(order->non_blocking, earlier) && !hmget(order->non_blocking, later);
    return earlier == later || blocking || has_waited(order, later, earlier, event) ||
           has_waited(order, HOST, earlier, event);
}

static void free_coverage(struct coverage *map)
{
    for (ptrdiff_t i = 0; i < hmlen(map); i++)
        hmfree(map[i].value);
    hmfree(map);
}

void stream_order_free(struct stream_order *order)
{
    free_coverage(order->streams);
    free_coverage(order->signals);
    hmfree(order->non_blocking);
}
