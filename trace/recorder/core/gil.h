// Python's global lock.
#pragma once

#include <stdbool.h>

// The rest may be called once this has said yes.
bool gil_find(void);

// Whether this thread holds it.
bool gil_is_held(void);

// Lets go of it for a while.
void *gil_release(void);
void gil_retake(void *released);

// For a thread that Python does not know.
int gil_enter(void);
void gil_leave(int entered);
