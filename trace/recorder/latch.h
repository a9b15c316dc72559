// A lock for sections of a few stores. Unlike a mutex, it makes no call and one atomic operation.
#pragma once

#include <stdatomic.h>

struct latch {
    atomic_bool held;
};

void latch_take(struct latch *latch);
void latch_release(struct latch *latch);
