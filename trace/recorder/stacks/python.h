// Walks the calling thread's CPython frames. It needs no GIL: they cannot change while that thread is in
// here.
#pragma once

#include "trace/spool/records.h"

// Warns of a Python whose layout is unknown.
void python_start(void);

// 0 where the thread has no Python frames.
spool_id python_stack_id(void);
