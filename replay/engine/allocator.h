// One pool of a strategy, on a device. Every call into a strategy goes through here, so that a stranger's
// answers can be checked, and its crash or hang traced to a call.
#pragma once

#include "replay/device/device.h"
#include "replay/strategy/strategy.h"

// What a stranger's code is doing, in memory that another process reads.
struct call_watch {
    const char *volatile call; // null outside it
    volatile uint64_t calls, requests;
};

struct allocator {
    const struct gpumem_strategy *strategy;
    struct device *device;
    struct call_watch *watch; // null for a strategy that is trusted
    void *pool;
    char not_followed[256]; // the recorded settings that the strategy could not take
};

// Each leaves the device broken where the strategy broke a rule.

void allocator_create(struct allocator *allocator);
void allocator_destroy(struct allocator *allocator);

// Applies the user's KEY:VALUE,... A key that only the `recorded` settings vouch for is passed over.
CHECKED bool allocator_configure(struct allocator *allocator, const char *text, const char *recorded,
                                 struct error *error);
// The same for what a framework has accepted. It passes over one key, and all that the strategy cannot take.
CHECKED bool allocator_follow(struct allocator *allocator, const char *text, const char *passed_over,
                              struct error *error);

// Of those, one key alone.
void allocator_follow_one(struct allocator *allocator, const char *text, const char *key);

// False is out of memory.
CHECKED bool allocator_start(struct allocator *allocator);
CHECKED bool allocator_allocate(struct allocator *allocator, const struct gpumem_request *request,
                                struct gpumem_grant *grant);
void allocator_free(struct allocator *allocator, const struct gpumem_request *request,
                    struct gpumem_grant grant);
void allocator_release_idle(struct allocator *allocator, uint64_t private_pool);
void allocator_close_private_pool(struct allocator *allocator, uint64_t private_pool);
// UINT64_MAX where the strategy cannot tell.
uint64_t allocator_largest_free_block(struct allocator *allocator);
CHECKED bool allocator_restore(struct allocator *allocator, struct gpumem_saved_segment *segment);
