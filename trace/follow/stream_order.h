// Which work is known to be done before which, going by events, waits and the legacy stream.
#pragma once

#include "trace/model/event.h"

// For each stream, the last event number up to which its work is covered.
struct covered {
    uint64_t key;
    int64_t value;
};

struct stream_order {
    // What each stream has waited for, with the host as ORDER_ALL_STREAMS; and what each CUDA event stands
    // for.
    struct coverage {
        uint64_t key;
        struct covered *value;
    } * streams, *signals;
    struct {
        uint64_t key;
        bool value;
    } * non_blocking;
};

void stream_order_follow(struct stream_order *order, const struct event *event);

// Whether work that was put on `earlier` at this event is done before any that is put on `later` now.
bool stream_order_holds(struct stream_order *order, uint64_t earlier, int64_t event, uint64_t later);

void stream_order_free(struct stream_order *order);
