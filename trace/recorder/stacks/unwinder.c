// libunwind is twenty times as fast as glibc. Linking it would take over the program's C++ exceptions.
//
// It tests an address by writing a byte from there into a pipe. Once a program has closed that pipe, the byte
// would land in whichever file took its number, so libunwind gets a pipe that is no descriptor.
#include "trace/recorder/stacks/unwinder.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/size.h"
#include "trace/recorder/core/modules.h"

enum {
    NO_PIPE = -1,
    NO_SUCH_OPERATION = -1,
    KERNEL_MASK_SIZE = 8,
};

static int open_no_pipe(int ends[2], int flags)
{
    ends[0] = ends[1] = NO_PIPE;
    return 0;
}

// The kernel reads a signal mask before it looks at what to do with it.
static bool is_readable(uintptr_t address)
{
    return syscall(SYS_rt_sigprocmask, NO_SUCH_OPERATION, round_down(address, KERNEL_MASK_SIZE), NULL,
                   KERNEL_MASK_SIZE) < 0 &&
           errno == EINVAL;
}

static ssize_t write_or_test(int file, const void *bytes, size_t size)
{
    if (file != NO_PIPE)
        return syscall(SYS_write, file, bytes, size);
    return is_readable((uintptr_t)bytes) ? 1 : -1;
}

static long call_or_test(long number, long a, long b, long c, long d, long e, long f)
{
    return number == SYS_write ? write_or_test((int)a, (const void *)b, (size_t)c)
                               : syscall(number, a, b, c, d, e, f);
}

unwinder *unwinder_load(void)
{
    // libunwind takes a lock at the very end of a thread, where ThreadSanitizer would crash.
    if (dlsym(RTLD_DEFAULT, "__tsan_init"))
        return backtrace;
    char path[PATH_MAX];
    void *library =
        module_sibling("libgpumem-unwind.so", path, sizeof path) ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    unwinder *unwind = library ? dlsym(library, "unw_backtrace") : NULL;
    struct module module;
    if (!unwind || !module_at((uintptr_t)unwind, &module))
        return backtrace;
    module_redirect(&module,
                    (struct redirection[]){
                        {"write", write_or_test}, {"syscall", call_or_test}, {"pipe2", open_no_pipe}, {0}});
    return unwind;
}
