// Records each request to TensorFlow's pool. Its library exports XLA's BFC allocator, and calls it through
// the loader's tables.
#include <stdlib.h>
#include <string.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/adapters/bfc.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/pools.h"
#include "trace/recorder/stacks/python.h"

// The start of BFCAllocator::Options.
struct options {
    bool allow_growth, allow_retry_on_failure, garbage_collection;
    double fragmentation_fraction;
};

typedef uint64_t word;

// MemoryDebugAnnotation starts with the name of the thread's operation: a C string, and later a string_view.
union annotation {
    const char *name;
    struct {
        size_t length;
        const char *start;
    } view;
};

enum {
    LEAST_ADDRESS = 1 << 16
};

static const union annotation *(*annotation_here)(void);
static struct bfc_class class = {FRAMEWORK_TENSORFLOW, .records_requests = true};
static void (*construct)(void *self, word upstream, size_t limit, word name, const struct options *options);
static void (*execute)(word operation, word results, word count, word status);

// A graph's operations run on TensorFlow's own threads, while the Python line that called it waits.
static struct {
    atomic_int count;
    _Atomic spool_id stacks; // of all that are waiting, joined by exclusive or
} callers;

static _Thread_local bool requesting;

static void on_construct(void *self, word upstream, size_t limit, word name, const struct options *options)
{
    char settings[160] = "";
    text_append(settings, sizeof settings, "allow_growth:%s,garbage_collection:%s,spatial_partitioning:false",
                options->allow_growth ? "true" : "false", options->garbage_collection ? "true" : "false");
    // With no decimal point, which the program's locale could change.
    if (options->fragmentation_fraction > 0)
        text_append(settings, sizeof settings, ",fragmentation_fraction:%.0fe-9",
                    options->fragmentation_fraction * 1e9);
    bfc_keep_settings(self, settings, limit);
    construct(self, upstream, limit, name, options);
}

static spool_id operation_here(void)
{
    const union annotation *annotation = annotation_here();
    bool is_view = annotation->view.length < LEAST_ADDRESS;
    char name[192] = "";
    if (annotation->view.length) {
        const char *start = is_view ? annotation->view.start : annotation->name;
        size_t length = is_view ? annotation->view.length : strlen(start);
        // A long one loses its outer scopes.
        size_t kept = MIN(length, sizeof name - 1);
        memcpy(name, start + length - kept, kept);
    }
    return spool_label_part(SPOOL_OPERATION, ROLE_OTHER, name, NULL);
}

static uint64_t on_allocate(void *self, size_t alignment, size_t size, const void *attributes)
{
    requesting = true;
    uint64_t address = bfc_allocate(&class, self, alignment, size, attributes);
    requesting = false;
    return address;
}

static void on_free(void *self, uint64_t address)
{
    bfc_free(&class, self, address);
}

static void on_execute(word operation, word results, word count, word status)
{
    spool_id stack = python_here().stack;
    callers.count++;
    callers.stacks ^= stack;
    execute(operation, results, count, status);
    callers.stacks ^= stack;
    callers.count--;
}

static void locate(struct origin *origin)
{
    if (!requesting || origin->stack)
        return;
    spool_id stack = callers.stacks;
    if (callers.count == 1 && callers.stacks == stack)
        origin->stack = stack;
}

static void watch_allocator(void)
{
    static atomic_bool seen;
    struct module library;
    if (seen || !module_named("libtensorflow_framework.so", &library) || atomic_exchange(&seen, true))
        return;
    struct symbol constructor =
        module_symbol_like(&library, "_Z" BFC_CLASS "C2ESt10unique_ptr*EEmRK*7OptionsE");
    construct = constructor.address;
    class.allocate = module_symbol(&library, BFC_ALLOCATE).address;
    class.free = module_symbol(&library, BFC_FREE).address;
    class.get_statistics = module_symbol(&library, BFC_STATISTICS).address;
    annotation_here =
        module_symbol(&library,
                      "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv")
            .address;
    if (annotation_here && !getenv(SPOOL_NO_LABELS_VARIABLE))
        class.operation_here = operation_here;
    if (construct && class.allocate && class.free && class.get_statistics)
        module_redirect(&library, (struct redirection[]){{constructor.name, on_construct},
                                                         {BFC_FREE, on_free},
                                                         {BFC_ALLOCATE, on_allocate},
                                                         {0}});
    else
        spool_warn(false,
                   "TensorFlow's pool is opaque, and shows as the program's own large allocations: gpumem "
                   "does not know this TensorFlow (it knows 2.18 to 2.22)");
}

// The shim calls this once TensorFlow's libraries are loaded.
EXPORTED void gpumem_watch_tensorflow(void)
{
    struct module library;
    if (!recorder_start())
        return;
    watch_allocator();
    if (!execute && module_named("libtensorflow_cc.so", &library))
        execute = module_symbol_like(&library, "TFE_Execute").address;
    if (execute)
        modules_redirect((struct redirection[]){{"TFE_Execute", on_execute}, {0}});
}

const struct adapter tensorflow_adapter = {
    .framework = FRAMEWORK_TENSORFLOW, .on_cuda_start = watch_allocator, .locate = locate};
