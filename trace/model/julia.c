#include "trace/model/julia.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"

enum {
    SLUG_LENGTH = 5
};

bool frame_is_julia(const struct frame *frame)
{
    return text_equal(frame->module, JULIA_CODE);
}

bool frame_is_julias_core(const struct frame *frame)
{
    const char *name = frame->module ? path_name(frame->module) : NULL;
    return text_starts(name, "libjulia") || text_equal(name, "julia");
}

bool frame_is_julias_plumbing(const struct frame *frame)
{
    static const char *const telling[] = {"run_finalizers", "jl_finalize", "jl_gc_collect", "jl_atexit_hook",
                                          NULL};
    return frame_is_julias_core(frame) && !text_has_any(frame->function, telling);
}

// A depot can be anywhere, and has each release of a package in packages/NAME/SLUG.
const char *julia_path_in_packages(const struct frame *frame)
{
    for (const char *at = frame_is_julia(frame) ? frame->file : NULL;
         at && (at = strstr(at, "/packages/"));) {
        const char *name = at + strlen("/packages/"), *slug = strchr(name, '/');
        if (slug && strcspn(slug + 1, "/") == SLUG_LENGTH && slug[1 + SLUG_LENGTH])
            return name;
        at = name - 1;
    }
    return NULL;
}

bool julia_frame_is_runtime(const struct frame *frame)
{
    static const char *const packages[] = {
        "CUDA/",       "CUDACore/",    "CUDATools/",          "cuBLAS/", "cuDNN/",    "cuFFT/", "cuRAND/",
        "cuSOLVER/",   "cuSPARSE/",    "cuTENSOR/",           "NCCL/",   "GPUArrays", "Adapt/", "LLVM/",
        "GPUToolbox/", "GPUCompiler/", "KernelAbstractions/", NULL};
    // Also where CUDA.jl is checked out and not installed.
    static const char *const folders[] = {
        "/share/julia/", "/CUDA/src/",     "/CUDA/lib/",     "/CUDA.jl/src/",
        "/CUDA.jl/lib/", "/CUDACore/src/", "/CUDACore/lib/", NULL};
    // Base is built from within its folder, and every file that a program includes gets a full path. A
    // notebook's cells and the REPL's inputs have no folder either, but are no files.
    bool in_base = text_starts(frame->file, "./") && text_ends(frame->file, ".jl");
    return in_base || text_starts_any(julia_path_in_packages(frame), packages) ||
           text_has_any(frame->file, folders);
}

bool process_runs_julia(const struct catalog *catalog, row_id process)
{
    return catalog_fact(catalog, process, FACT_LIBRARY, FACT_JULIA);
}

bool site_in_cuda_jl(const struct catalog *catalog, const struct site *site)
{
    row_id stack = site->native_stack;
    while (stack && !frame_is_julia(&catalog->frames[catalog->stacks[stack].frame]))
        stack = catalog->stacks[stack].caller;
    return stack && julia_frame_is_runtime(&catalog->frames[catalog->stacks[stack].frame]);
}

struct julia_try julia_try_of(const struct catalog *catalog, const struct site *site)
{
    struct julia_try found = {0};
    row_id stack = process_runs_julia(catalog, site->process) ? site->native_stack : 0;
    for (; stack; stack = catalog->stacks[stack].caller) {
        const struct frame *frame = &catalog->frames[catalog->stacks[stack].frame];
        if (!frame_is_julia(frame) || !text_starts(frame->function, "retry_reclaim"))
            continue;
        found.asker = catalog->stacks[stack].caller;
        if (!text_ends(frame->function, "_slow"))
            break;
        found.again = true;
    }
    return found;
}

// A task may come back from its wait on another thread.
bool julia_tries_again(const struct catalog *catalog, const struct site *failed, const struct site *next)
{
    struct julia_try first = julia_try_of(catalog, failed);
    if (!first.asker || failed->process != next->process || failed->call != next->call)
        return false;
    struct julia_try second = julia_try_of(catalog, next);
    return first.asker == second.asker && (second.again || !first.again);
}

enum julia_free julia_free_of(const struct catalog *catalog, const struct site *site)
{
    enum julia_free found = FREE_BY_PROGRAM;
    for (row_id stack = site->native_stack; stack; stack = catalog->stacks[stack].caller) {
        const struct frame *frame = &catalog->frames[catalog->stacks[stack].frame];
        bool in_core = frame_is_julias_core(frame);
        if (in_core && text_has(frame->function, "jl_finalize"))
            return FREE_BY_PROGRAM;
        if (in_core && text_has(frame->function, "jl_atexit_hook"))
            return FREE_AT_EXIT;
        const struct frame *caller = &catalog->frames[catalog->stacks[catalog->stacks[stack].caller].frame];
        if (found && text_equal(frame->function, "gc") && frame_is_julia(caller) &&
            !julia_frame_is_runtime(caller))
            return FREE_BY_GC_CALL;
        // In newer releases of CUDA.jl a finalizer only retires the memory, and a later call frees it.
        if (in_core || (text_equal(frame->function, "drain_retired") && frame_is_julia(frame)))
            found = FREE_BY_COLLECTOR;
    }
    return found;
}
