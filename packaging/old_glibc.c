// From glibc 2.38 on, the headers send these calls to variants that also read "0b" as a prefix. Nothing in
// gpumem needs that, so the portable build sends them back. No header is included, since it would rename them
// again.
#include <stdarg.h>

#pragma GCC visibility push(default)
long strtol(const char *text, char **end, int base);
unsigned long strtoul(const char *text, char **end, int base);
int scan_text(const char *text, const char *format, va_list arguments) __asm__("__isoc99_vsscanf");
int scan_file(void *file, const char *format, va_list arguments) __asm__("__isoc99_vfscanf");
#pragma GCC visibility pop

#define TO_NUMBER(type, name, old)                                                                           \
    type __isoc23_##name(const char *text, char **end, int base)                                             \
    {                                                                                                        \
        return old(text, end, base);                                                                         \
    }

#define SCAN(name, old)                                                                                      \
    int __isoc23_##name(void *source, const char *format, ...)                                               \
    {                                                                                                        \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        int count = old(source, format, arguments);                                                          \
        va_end(arguments);                                                                                   \
        return count;                                                                                        \
    }

TO_NUMBER(long, strtol, strtol)
TO_NUMBER(long long, strtoll, strtol)
TO_NUMBER(long, strtoimax, strtol)
TO_NUMBER(unsigned long, strtoul, strtoul)
TO_NUMBER(unsigned long long, strtoull, strtoul)
TO_NUMBER(unsigned long, strtoumax, strtoul)
SCAN(sscanf, scan_text)
SCAN(fscanf, scan_file)
