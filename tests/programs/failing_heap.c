// Preloaded into gpumem, it fails allocation number FAIL_ALLOCATION, from 1. It writes a letter for each one
// to the file ALLOCATIONS, if that is set: S where SQLite asked, E for elfutils, and G for the rest.
// With FAIL_IN_CHILDREN, the programs that gpumem starts get the same, and each counts its own.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long count, failing;
static int letters = -1;
static pid_t subject; // its children are spared

__attribute__((constructor)) static void start(void)
{
    const char *number = getenv("FAIL_ALLOCATION"), *path = getenv("ALLOCATIONS");
    failing = number ? strtol(number, NULL, 10) : 0;
    letters = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (!getenv("FAIL_IN_CHILDREN"))
        unsetenv("LD_PRELOAD");
    subject = getpid();
}

static const char *letter_of(const void *caller)
{
    Dl_info from;
    const char *file = dladdr(caller, &from) ? from.dli_fname : "";
    return strstr(file, "libsqlite3") ? "S" : strstr(file, "libdw") || strstr(file, "libelf") ? "E" : "G";
}

static bool fails(const void *caller)
{
    if (!subject || getpid() != subject)
        return false;
    if (letters >= 0 && write(letters, letter_of(caller), 1) != 1)
        abort();
    if (++count != failing)
        return false;
    // The order of a recording's allocations varies, so only this run can tell whose it was.
    static const char refused[] = "elfutils was refused\n";
    if (*letter_of(caller) == 'E' && write(STDERR_FILENO, refused, sizeof refused - 1) < 0)
        abort();
    errno = ENOMEM;
    return true;
}

// The next definition is the sanitizer's where there is one.
#define FORWARD(name, ...)                                                                                   \
    static __typeof__(name) *next;                                                                           \
    if (!next)                                                                                               \
        next = dlsym(RTLD_NEXT, #name);                                                                      \
    return fails(__builtin_return_address(0)) ? NULL : next(__VA_ARGS__)

void *malloc(size_t size)
{
    FORWARD(malloc, size);
}

void *calloc(size_t items, size_t size)
{
    FORWARD(calloc, items, size);
}

void *realloc(void *memory, size_t size)
{
    FORWARD(realloc, memory, size);
}
