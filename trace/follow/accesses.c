#include "trace/follow/accesses.h"

#include <bsd/sys/tree.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/follow/stream_order.h"
#include "trace/model/libraries.h"
#include "trace/model/pytorch_rules.h"

// The latest allocation at some addresses, live or not. Those of a layer never overlap.
struct span {
    uint64_t start, end;
    struct allocation allocation;
    bool freed;
    const struct site *free_site;
    uint64_t tag;
    struct foreign_work foreign;   // the latest
    struct foreign_work inherited; // from the block's last request, until this one is first used
    RB_ENTRY(span) node;
};

RB_HEAD(layer, span);

static int compare(const struct span *a, const struct span *b)
{
    return COMPARE(a->end, b->end);
}

RB_GENERATE_INTERNAL(layer, span, node, compare, __attribute__((unused)) static) // NOLINT

// A pointer in a graph, with the allocation that it meant when the graph was made.
struct captured {
    struct event event;
    struct span meant;
};

struct access_tracker {
    struct layer requests, driver;
    struct span *newest;
    struct {
        uint64_t key;
        struct captured *value;
    } * graphs;
    struct {
        int32_t key;
        uint64_t value; // the graph that the thread's captures belong to
    } * open_graphs;
    struct {
        uint64_t key;
        int64_t value; // when the stream last waited for another
    } * waits;
    struct {
        int64_t key;              // the birth of an allocation that a graph uses
        const struct site *value; // its free, once that has come
    } * graph_memory;
    struct stream_order order;
    struct access *found;
};

struct access_tracker *access_tracker_create(void)
{
    return HEAP_NEW(struct access_tracker);
}

static struct span *first_ending_after(struct layer *layer, uint64_t address)
{
    return RB_NFIND(layer, layer, &(struct span){.end = address + 1});
}

static struct span *span_at(struct layer *layer, uint64_t address)
{
    struct span *span = first_ending_after(layer, address);
    return span && span->start <= address ? span : NULL;
}

static struct span *add_span(struct layer *layer, struct span span)
{
    struct span *copy = HEAP_NEW(struct span);
    *copy = span;
    RB_INSERT(layer, layer, copy);
    return copy;
}

static void clear(struct layer *layer, uint64_t start, uint64_t end)
{
    for (struct span *span; (span = first_ending_after(layer, start)) && span->start < end;) {
        struct span below = *span, above = *span;
        RB_REMOVE(layer, layer, span);
        free(span);
        below.end = start;
        above.start = end;
        if (below.start < below.end)
            add_span(layer, below);
        if (above.start < above.end)
            add_span(layer, above);
    }
}

void access_tracker_free(struct access_tracker *tracker)
{
    clear(&tracker->requests, 0, UINT64_MAX);
    clear(&tracker->driver, 0, UINT64_MAX);
    for (ptrdiff_t i = 0; i < hmlen(tracker->graphs); i++)
        arrfree(tracker->graphs[i].value);
    hmfree(tracker->graphs);
    hmfree(tracker->open_graphs);
    hmfree(tracker->waits);
    hmfree(tracker->graph_memory);
    stream_order_free(&tracker->order);
    arrfree(tracker->found);
    free(tracker);
}

static struct foreign_work last_foreign_work(struct layer *layer, uint64_t start, uint64_t end)
{
    struct foreign_work last = {0};
    for (struct span *span = first_ending_after(layer, start); span && span->start < end;
         span = RB_NEXT(layer, layer, span)) {
        struct foreign_work work = span->foreign.site ? span->foreign : span->inherited;
        if (span->foreign.site)
            work.free_site = span->free_site;
        last = work.event > last.event ? work : last;
    }
    return last;
}

static void follow_life(struct access_tracker *tracker, const struct event *event)
{
    enum kind kind = event->allocation->site->kind;
    if (!kind_is_addressable(kind) || !event->size || event->address > SIZE_UNLIMITED)
        return;
    struct layer *layer = kind == KIND_REQUEST ? &tracker->requests : &tracker->driver;
    if (event->type == EVENT_ALLOCATE) {
        // A pool pads its blocks, and the padding is nobody else's.
        uint64_t end = event->address + round_up(event->size, kind == KIND_REQUEST ? PYTORCH_BLOCK_STEP : 1);
        struct foreign_work inherited = last_foreign_work(layer, event->address, end);
        clear(layer, event->address, end);
        if (!event->site->pool || kind != KIND_MAPPING)
            clear(&tracker->requests, event->address, end);
        tracker->newest =
            add_span(layer, (struct span){event->address, end, *event->allocation, .inherited = inherited});
        return;
    }
    struct span *span = event->type == EVENT_FREE ? span_at(layer, event->address) : NULL;
    // A graph's own memory comes back with each launch.
    if (!span || span->allocation.event != event->allocation->event || kind == KIND_GRAPH_NODE)
        return;
    span->freed = true;
    span->free_site = event->site == event->allocation->site ? NULL : event->site;
    if (hmgeti(tracker->graph_memory, span->allocation.event) >= 0)
        hmput(tracker->graph_memory, span->allocation.event, event->site);
}

void access_tracker_tag(struct access_tracker *tracker, uint64_t tag)
{
    if (tracker->newest)
        tracker->newest->tag = tag;
}

static struct span *owner_of(struct access_tracker *tracker, uint64_t address)
{
    struct span *request = span_at(&tracker->requests, address);
    return request ? request : span_at(&tracker->driver, address);
}

static bool is_past_an_end(struct access_tracker *tracker, uint64_t address)
{
    const struct span *below = owner_of(tracker, address - 1);
    return below && !below->freed && below->allocation.address + below->allocation.size == address;
}

static bool is_unordered(struct access_tracker *tracker, const struct span *span, const struct site *user)
{
    const struct site *maker = span->allocation.site;
    // The legacy stream orders itself against most others.
    return maker->kind == KIND_ASYNC && maker->stream != user->stream && maker->stream > 1 &&
           user->stream > 1 &&
           MAX(hmget(tracker->waits, user->stream), hmget(tracker->waits, ORDER_ALL_STREAMS)) <
               span->allocation.event;
}

static enum access_state state_of(struct access_tracker *tracker, const struct span *span,
                                  const struct event *use, const struct site *user)
{
    const struct span *beneath = span_at(&tracker->driver, use->address);
    if ((span->freed && span->allocation.site->kind != KIND_REQUEST) || (beneath && beneath->freed))
        return ACCESS_RETURNED;
    // A graph's private pool keeps its temporaries for the next launch.
    if (span->freed)
        return span->allocation.site->private_pool ? ACCESS_FINE : ACCESS_CACHED;
    // One copy may rightly cross several mappings.
    bool bounded = span->allocation.site->kind != KIND_MAPPING;
    if (!use->status && bounded &&
        use->address + use->size > span->allocation.address + span->allocation.size)
        return ACCESS_OVERRUN;
    return is_unordered(tracker, span, user) ? ACCESS_UNORDERED : ACCESS_FINE;
}

// Whether the word is a pointer, and no leftover that looks like one.
static bool is_meant(struct access_tracker *tracker, const struct span *span, const struct event *use)
{
    if (!use->status)
        return true;
    if (is_past_an_end(tracker, use->address))
        return false;
    bool exact = use->size <= ACCESS_SMALL_STRUCT && use->address == span->allocation.address;
    // Frameworks pass small functors by value, with numbers such as 2.0 in them.
    bool round_number = word_could_be_number(use->address) && use->address % 0x10000 == 0;
    if (use->site->library || kernel_is_well_tried(use->text))
        return use->size ? exact && !round_number : exact || !round_number;
    return use->size <= sizeof(uint64_t) || exact;
}

static bool is_sure(struct access_tracker *tracker, const struct span *span, const struct event *use)
{
    // An operation that drops a temporary just before launching with it relies on its stream's order.
    bool own_temporary = use->status && use->site->stack && use->site->stack == span->allocation.site->stack;
    return !own_temporary && is_meant(tracker, span, use);
}

static void check(struct access_tracker *tracker, const struct span *span, const struct event *use,
                  const struct event *at)
{
    arrput(tracker->found, ((struct access){
                               .state = state_of(tracker, span, use, at->site),
                               .sure = is_sure(tracker, span, use),
                               .site = at->site,
                               .event = at->number,
                               .kernel = use->text,
                               .parameter = use->status,
                               .allocation = span->allocation,
                               .free_site = span->free_site,
                               .offset = use->address - span->allocation.address +
                                         (use->status ? 0 : sub_saturating(use->size, 1)),
                               .tag = span->tag,
                           }));
}

// PyTorch hands a freed block straight back to its own stream, unless record_stream has told it of another.
static void check_reuse(struct access_tracker *tracker, struct span *span, const struct event *use)
{
    struct access *access = &arrlast(tracker->found);
    const struct site *maker = span->allocation.site;
    bool meant = is_meant(tracker, span, use);
    // A new request is soon used, so its own address needs no more proof.
    if (access->state != ACCESS_FINE || maker->kind != KIND_REQUEST || maker->private_pool ||
        (!meant && use->address != span->allocation.address))
        return;
    struct foreign_work earlier = span->inherited;
    span->inherited = (struct foreign_work){0};
    if (earlier.site &&
        !stream_order_holds(&tracker->order, earlier.site->stream, earlier.event, use->site->stream)) {
        access->state = ACCESS_UNORDERED;
        access->sure = true;
        access->overtaken = earlier;
    }
    if (meant && use->site->stream != maker->stream)
        span->foreign =
            (struct foreign_work){use->site, use->number, span->allocation.event, use->text, maker};
}

static void capture(struct access_tracker *tracker, const struct event *event)
{
    const struct span *span = owner_of(tracker, event->address);
    ptrdiff_t graph = hmgeti(tracker->graphs, hmget(tracker->open_graphs, event->site->thread));
    if (!span || graph < 0)
        return;
    arrput(tracker->graphs[graph].value, ((struct captured){*event, *span}));
    if (hmgeti(tracker->graph_memory, span->allocation.event) < 0)
        hmput(tracker->graph_memory, span->allocation.event, NULL);
}

// A graph keeps the allocation that it was made with, whatever lies at that address now.
static void launch_graph(struct access_tracker *tracker, const struct event *event)
{
    const struct captured *pointers = hmget(tracker->graphs, event->address);
    FOR_EACH (pointer, pointers) {
        struct span meant = pointer->meant;
        const struct site *freed_at = hmget(tracker->graph_memory, meant.allocation.event);
        if (freed_at) {
            meant.freed = true;
            meant.free_site = freed_at == meant.allocation.site ? NULL : freed_at;
        }
        check(tracker, &meant, &pointer->event, event);
    }
}

const struct access *access_tracker_follow(struct access_tracker *tracker, const struct event *event)
{
    ARRAY_CLEAR(tracker->found);
    tracker->newest = NULL;
    stream_order_follow(&tracker->order, event);
    if (event->allocation) {
        follow_life(tracker, event);
    } else if (event->type == EVENT_ACCESS) {
        struct span *span = owner_of(tracker, event->address);
        if (span) {
            check(tracker, span, event, event);
            check_reuse(tracker, span, event);
        }
    } else if (event->type == EVENT_ORDER) {
        hmput(tracker->waits, event->site->stream, event->number);
    } else if (event->type == EVENT_GRAPH) {
        struct captured *old = hmget(tracker->graphs, event->address);
        arrfree(old);
        hmput(tracker->graphs, event->address, NULL);
        hmput(tracker->open_graphs, event->site->thread, event->address);
    } else if (event->type == EVENT_CAPTURE) {
        capture(tracker, event);
    } else if (event->type == EVENT_GRAPH_LAUNCH) {
        launch_graph(tracker, event);
    }
    return tracker->found;
}
