// Calls C++ that may throw, from C that has no runtime to catch with.
#pragma once

#include <stdint.h>

// A call's integer arguments: those in registers, and then as many from the stack as any of ours can have.
struct arguments {
    uint64_t registers[6];
    struct stacked {
        uint64_t words[8];
    } stack;
};

// Where an exception is about to leave `function`, guard_on_throw runs first.
uint64_t guard_call(const void *function, const struct arguments *arguments);
void guard_on_throw(void);
