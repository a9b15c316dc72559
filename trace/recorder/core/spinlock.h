// A lock for sections of a few stores. Unlike a mutex, it makes no call and one atomic operation.
#pragma once

#include <stdatomic.h>

struct spinlock {
    atomic_bool held;
};

void spinlock_take(struct spinlock *spinlock);
void spinlock_release(struct spinlock *spinlock);
