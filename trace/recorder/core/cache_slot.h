// A slot of a cache that threads share without a lock.
#pragma once

#include "trace/recorder/core/spool.h"

// `check` ties the value to its key, so a slot that was overwritten, even halfway, matches nothing.
struct cache_slot {
    _Atomic spool_id value, check;
};

// 0 where the slot holds something else.
static inline spool_id cache_slot_get(const struct cache_slot *slot, spool_id key)
{
    spool_id value = atomic_load_explicit(&slot->value, memory_order_relaxed);
    return atomic_load_explicit(&slot->check, memory_order_relaxed) == (key ^ value) ? value : 0;
}

static inline spool_id cache_slot_put(struct cache_slot *slot, spool_id key, spool_id value)
{
    atomic_store_explicit(&slot->value, value, memory_order_relaxed);
    atomic_store_explicit(&slot->check, key ^ value, memory_order_relaxed);
    return value;
}
