// Julia's frames. They lie on the native stack, and only Julia knows their files and lines.
#pragma once

#include "trace/recorder/stacks/stacks.h"

// Looks for Julia in the process. Without it, the rest does nothing.
void julia_start(void);

// As "1.12.5"; null where the process has no Julia.
const char *julia_release(void);

// Whether the code in this module, or with null the code in none, is Julia's.
bool julia_compiled(const struct module *module);
void julia_define_frame(spool_id id, uintptr_t address);

// Julia interprets a script's plain statements, so they have no address of their own.
struct julia_statement {
    spool_id frame; // 0 where the stack runs none
    int place;      // of the native frame that it stands in for
};

struct julia_statement julia_statement_of(const struct native_stack *stack);
