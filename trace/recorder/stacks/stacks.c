#include "trace/recorder/stacks/stacks.h"

#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/stacks/julia.h"
#include "trace/recorder/stacks/python.h"
#include "trace/recorder/stacks/unloads.h"
#include "trace/recorder/stacks/unwinder.h"

#define NATIVE_SEED UINT64_C(0x6e6174697665)

enum {
    OUTER_FRAMES = 32,
    MOST_UNWOUND = 1 << 16,
};

static unwinder *unwind;

void stacks_start(void)
{
    unloads_start();
    unwind = unwinder_load();
    // Either unwinder sets itself up in its first call, which is safer here than under a pool's lock.
    struct native_stack stack;
    native_stack_capture(&stack);
    backtrace(stack.addresses, 1);
    python_start();
    julia_start();
}

void stacks_stop_unwinding(void)
{
    unwind = NULL;
}

spool_id frames_left_out(void)
{
    spool_id id = spool_mix(~NATIVE_SEED, 0);
    if (!spool_knows(id))
        spool_frame(id, false, 0, FRAMES_LEFT_OUT, NULL);
    return id;
}

// The whole stack is unwound into a mapping, since the thread's own stack may be nearly used up.
static COLD void keep_outer_end(struct native_stack *stack)
{
    size_t size = MOST_UNWOUND * sizeof(void *);
    void **all = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        return;
    int depth = unwind(all, MOST_UNWOUND);
    if (depth > NATIVE_DEPTH) {
        void **outer = stack->addresses + NATIVE_DEPTH - OUTER_FRAMES;
        memcpy(outer, all + depth - OUTER_FRAMES, OUTER_FRAMES * sizeof(void *));
        outer[-1] = NULL;
    }
    munmap(all, size);
}

void native_stack_capture(struct native_stack *stack)
{
    int saved_errno = errno;
    stack->era = unwind ? unloads_era() : 0;
    // libunwind remembers each address's frame for good, and would misread the code that comes next there.
    if (stack->era && unwind != backtrace)
        unwind = backtrace;
    stack->depth = unwind ? unwind(stack->addresses, NATIVE_DEPTH) : 0;
    if (stack->depth == NATIVE_DEPTH)
        keep_outer_end(stack);
    errno = saved_errno;
}

bool native_stack_enters(const struct native_stack *stack, const struct module *module)
{
    for (int i = 0; i < stack->depth; i++)
        if ((uintptr_t)stack->addresses[i] >= module->start && (uintptr_t)stack->addresses[i] < module->end)
            return true;
    return false;
}

static spool_id define_frame(uintptr_t address, uint64_t era)
{
    spool_id id = spool_mix(spool_mix(~NATIVE_SEED, era), address);
    if (spool_knows(id))
        return id;
    int saved_errno = errno;
    struct module module;
    char path[PATH_MAX];
    bool loaded = module_at(address, &module);
    if (julia_compiled(loaded ? &module : NULL)) {
        julia_define_frame(id, address);
    } else if (loaded) {
        unloads_watch(address);
        const char *name = *module.path ? module.path : program_invocation_name;
        if (realpath(*module.path ? module.path : "/proc/self/exe", path))
            name = path;
        spool_frame(id, true, address - module.base, name, module_build_id(&module).text);
    } else {
        spool_frame(id, true, address, GENERATED_CODE, NULL);
    }
    errno = saved_errno;
    return id;
}

spool_id native_stack_id(const struct native_stack *stack)
{
    if (stack->depth <= 0)
        return 0;
    struct julia_statement statement = julia_statement_of(stack);
    spool_id id = spool_mix(NATIVE_SEED ^ statement.frame, stack->era);
    for (int i = 0; i < stack->depth; i++)
        id = spool_mix(id, (uintptr_t)stack->addresses[i]);
    if (spool_knows(id))
        return id;
    spool_id frames[NATIVE_DEPTH];
    // A return address lies just past its call, perhaps on the next line.
    for (int i = 0; i < stack->depth; i++)
        frames[i] = stack->addresses[i] ? define_frame((uintptr_t)stack->addresses[i] - 1, stack->era)
                                        : frames_left_out();
    if (statement.frame)
        frames[statement.place] = statement.frame;
    spool_stack(id, frames, (size_t)stack->depth);
    return id;
}

APART spool_id native_stack_id_here(void)
{
    struct native_stack stack;
    native_stack_capture(&stack);
    return native_stack_id(&stack);
}

void stacks_attach(struct spool_event *event)
{
    event->stack = python_here().stack;
    if (!event->stack)
        event->native_stack = native_stack_id_here();
}

void stacks_attach_both(struct spool_event *event, struct native_stack *stack)
{
    native_stack_capture(stack);
    event->native_stack = native_stack_id(stack);
    event->stack = python_here().stack;
}
