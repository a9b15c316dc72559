#include "trace/recorder/stacks/julia.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/core/spool.h"

enum {
    MOST_INLINED = 64
};

// Julia's jl_frame_t. The strings and the array are the caller's to free.
struct julia_frame {
    char *function, *file;
    int line;
    void *method;
    int from_c, inlined;
};

static struct {
    // Unlike jl_lookup_code_address it makes no Julia objects, so it is safe while the collector runs.
    int (*look_up)(struct julia_frame **frames, uintptr_t address, int skip_c, int no_inlined);
    int (*is_initialized)(void);
    const char *(*release)(void);
    // Where the top-level expression that is running starts.
    const char *_Atomic *file;
    _Atomic int *line;
    struct symbol evaluate;
} julia;

void julia_start(void)
{
    struct module loader, runtime;
    if (!module_named("libjulia.", &loader) || !module_named("libjulia-internal.", &runtime))
        return;
    julia.release = module_symbol_like(&loader, "jl_ver_string").address;
    julia.is_initialized = module_symbol_like(&loader, "jl_is_initialized").address;
    julia.look_up = julia.is_initialized ? module_symbol_like(&loader, "jl_getFunctionInfo").address : NULL;
    julia.file = module_symbol_like(&runtime, "jl_filename").address;
    julia.line = module_symbol_like(&runtime, "jl_lineno").address;
    if (julia.file && julia.line)
        julia.evaluate = module_symbol_like(&runtime, "ijl_toplevel_eval_in");
    if (!julia.look_up)
        spool_warn(false, "this release of Julia is not known, so its lines are not recorded");
}

const char *julia_release(void)
{
    return julia.release ? julia.release() : NULL;
}

// The system image and precompiled packages are libraries.
bool julia_compiled(const struct module *module)
{
    return julia.look_up && julia.is_initialized() &&
           (!module || module_symbol(module, "jl_system_image_data").address);
}

// The body of a function with keywords is called #NAME#NUMBER.
static const char *plain_name(char *name)
{
    char *end = text_starts(name, "#") ? strchr(name + 1, '#') : NULL;
    if (!end || !isalpha((unsigned char)name[1]) || !isdigit((unsigned char)end[1]))
        return name;
    *end = '\0';
    memmove(name, name + 1, (size_t)(end - name));
    return name;
}

void julia_define_frame(spool_id id, uintptr_t address)
{
    struct julia_frame *frames = NULL;
    int count = julia.look_up(&frames, address, true, false);
    spool_id ids[MOST_INLINED];
    size_t kept = 0;
    // The stubs between Julia's functions have no lines, and are left out.
    for (int i = MAX(count - MOST_INLINED, 0); i < count; i++) {
        int named = i;
        while (named + 1 < count && text_equal(frames[named].function, "macro expansion"))
            named++;
        if (!frames[i].from_c && frames[i].file && frames[i].line > 0)
            ids[kept++] =
                spool_julia_frame(frames[i].file, frames[i].line, plain_name(frames[named].function));
    }
    spool_inlined(id, ids, kept);
    for (int i = 0; i < count; i++) {
        free(frames[i].function);
        free(frames[i].file);
    }
    free(frames);
}

struct julia_statement julia_statement_of(const struct native_stack *stack)
{
    for (int i = 0; julia.evaluate.address && i < stack->depth; i++) {
        if ((uintptr_t)stack->addresses[i] - 1 - (uintptr_t)julia.evaluate.address >= julia.evaluate.size)
            continue;
        const char *file = *julia.file;
        int line = *julia.line;
        return (struct julia_statement){line > 0 ? spool_julia_frame(file, line, "top-level scope") : 0, i};
    }
    return (struct julia_statement){0};
}
