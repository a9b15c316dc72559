// Walks the calling thread's CPython frames. It needs no GIL: they cannot change while that thread is in
// here.
#pragma once

#include "trace/spool/records.h"

// Warns of a Python whose layout is unknown.
void python_start(void);

struct python_place {
    spool_id stack;  // 0 where the thread has no Python frames
    spool_id object; // the `self` of the innermost call of the watched method, or 0
};

struct python_place python_here(void);

// Takes a code object that is never freed.
void python_watch_method(const void *code);
spool_id python_object_id(const void *object);

// Whether the file of one of the innermost `depth` frames holds one of these texts. The list ends with null.
bool python_is_in(const char *const *files, int depth);

// A local variable of any thread's frame object, or null. It needs the GIL, and a Python before 3.13.
void *python_variable(const void *frame, int index);
