// Host memory. These never return null: exhaustion goes to one handler, which ends the program.
#pragma once

#include <stddef.h>

#include "lib/error.h"

#define NEVER_NULL __attribute__((returns_nonnull))

void heap_on_exhaustion(void (*handler)(void));
// For a library that has run out, and would otherwise exit by itself.
__attribute__((noreturn)) void heap_exhausted(void);

NEVER_NULL void *heap_zeroed(size_t count, size_t size);
NEVER_NULL void *heap_resize(void *memory, size_t size);

// Null stays null.
char *heap_copy(const char *text);
NEVER_NULL char *heap_format(const char *format, ...) PRINTF_LIKE(1);

#define HEAP_NEW(type) ((type *)heap_zeroed(1, sizeof(type)))
