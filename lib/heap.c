#include "lib/heap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cleanup_files.h"

static void (*exhausted)(void);

void heap_on_exhaustion(void (*handler)(void))
{
    exhausted = handler;
}

void heap_exhausted(void)
{
    cleanup_files_remove();
    if (exhausted)
        exhausted();
    abort();
}

static void *checked(void *memory)
{
    if (!memory)
        heap_exhausted();
    return memory;
}

void *heap_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *heap_resize(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

char *heap_copy(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *heap_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
