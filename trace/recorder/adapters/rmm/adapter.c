// RMM's Python extension holds the only code that knows a resource's real type, so every request goes through
// it, from cuDF, PyTorch and CuPy too. We redirect what it calls there, by names that spell out each
// signature.
#include <inttypes.h>

#include "lib/array.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/adapters/rmm/guard.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"

enum {
    ALIGNMENT = 256
};

typedef uint64_t word;

static struct {
    void *make_pool, *make_arena;
    void *pool_allocate, *arena_allocate, *arena_allocate_sync, *expand;
    void (*pool_free)(word, word, word, word), (*arena_free)(word, word, word, word, word);
    void (*arena_free_sync)(word, word, word, word);
    word (*take_block)(word, word, const word *, word), (*free_block)(word, word, word, word);
    word (*align_up)(word, word);
} original;

// A call that is under way, and the request that fails if it throws.
struct attempt {
    struct attempt *outer;
    struct pool_call outer_call;
    uint64_t size, stream;
    const char *constructor,
        *settings; // of the resource that it makes; the first segment gives the last value
};

static _Thread_local struct {
    struct attempt *attempt;
    uint64_t unrounded_size, stream;
    bool knows_stream;
} thread;

static void record(enum event_type type, uint64_t address, uint64_t size, uint64_t stream)
{
    // The same classes make pools of pinned host memory.
    int16_t device = (int16_t)(type == EVENT_FAILURE ? gpus_current() : gpus_holding(address));
    if (size && device != SPOOL_NO_DEVICE)
        pool_record_request(type, (struct pool_request){FRAMEWORK_RMM, device, address, size,
                                                        stream == (uintptr_t)CU_STREAM_LEGACY ? 0 : stream});
}

static void end_attempt(void)
{
    pool_call = thread.attempt->outer_call;
    thread.attempt = thread.attempt->outer;
}

void guard_on_throw(void)
{
    record(EVENT_FAILURE, 0, thread.attempt->size, thread.attempt->stream);
    end_attempt();
}

// Only a segment shows that a new resource is on the GPU, and what size an arena came to.
static void on_segment(int16_t device, uint64_t size)
{
    char settings[128] = "";
    if (!thread.attempt->settings)
        return;
    text_append(settings, sizeof settings, "%s:%" PRIu64, thread.attempt->settings, size);
    pool_record_settings(FRAMEWORK_RMM, device, settings);
    thread.attempt->settings = NULL;
}

static word try_growing(struct attempt *attempt, const void *function, struct arguments arguments)
{
    attempt->outer = thread.attempt;
    attempt->outer_call = pool_call;
    thread.attempt = attempt;
    pool_call = (struct pool_call){.pool = FRAMEWORK_RMM,
                                   .stage = STAGE_GROWING,
                                   .on_segment = on_segment,
                                   .constructor = attempt->constructor,
                                   .least = attempt->size};
    word result = guard_call(function, &arguments);
    end_attempt();
    return result;
}

static word serve(const void *function, uint64_t size, uint64_t stream, struct arguments arguments)
{
    word address = try_growing(&(struct attempt){.size = size, .stream = stream}, function, arguments);
    record(EVENT_ALLOCATE, address, size, stream);
    return address;
}

static void on_make_pool(word self, word upstream, word initial, word maximum, word has_maximum)
{
    char settings[96] = "";
    if ((uint8_t)has_maximum)
        text_append(settings, sizeof settings, "maximum_pool_size:%" PRIu64 ",", maximum);
    text_append(settings, sizeof settings, "initial_pool_size");
    try_growing(&(struct attempt){.constructor = CALL_RMM_POOL, .settings = settings}, original.make_pool,
                (struct arguments){{self, upstream, initial, maximum, has_maximum}});
    text_append(settings, sizeof settings, ":0");
    if (!initial)
        pool_record_settings(FRAMEWORK_RMM, gpus_current(), settings);
}

// Releases pass the upstream in different ways.
static void on_make_arena(word a, word b, word c, word d, word e, word f, struct stacked stack)
{
    try_growing(&(struct attempt){.constructor = CALL_RMM_ARENA, .settings = "arena_size"},
                original.make_arena, (struct arguments){{a, b, c, d, e, f}, stack});
}

// Up to 26.04, both resources have two virtual methods.

static word on_pool_do_allocate(word self, word size, word stream)
{
    return serve(original.pool_allocate, size, stream, (struct arguments){{self, size, stream}});
}

static word on_arena_do_allocate(word self, word size, word stream)
{
    return serve(original.arena_allocate, size, stream, (struct arguments){{self, size, stream}});
}

static void on_pool_do_deallocate(word self, word address, word size, word stream)
{
    record(EVENT_COMPLETE, address, size, stream);
    original.pool_free(self, address, size, stream);
}

static void on_arena_do_deallocate(word self, word address, word size, word stream)
{
    record(EVENT_COMPLETE, address, size, stream);
    original.arena_free(self, address, size, stream, 0);
}

// From 26.06, the arena's methods are in librmm.

static word on_arena_allocate(word self, word stream, word size, word alignment)
{
    return serve(original.arena_allocate, size, stream, (struct arguments){{self, stream, size, alignment}});
}

static word on_arena_allocate_sync(word self, word size, word alignment)
{
    return serve(original.arena_allocate_sync, size, 0, (struct arguments){{self, size, alignment}});
}

static void on_arena_deallocate(word self, word stream, word address, word size, word alignment)
{
    record(EVENT_COMPLETE, address, size, stream);
    original.arena_free(self, stream, address, size, alignment);
}

static void on_arena_deallocate_sync(word self, word address, word size, word alignment)
{
    record(EVENT_COMPLETE, address, size, 0);
    original.arena_free_sync(self, address, size, alignment);
}

// The pool's are inlined, so a request is pieced together from its steps: it looks up the stream, rounds the
// size, grows the pool if it must, and takes a block.

static void on_stream_asked(uint64_t stream)
{
    thread.stream = stream;
    thread.knows_stream = true;
}

// The thread's own default stream is the one that needs no look-up.
static uint64_t noticed_stream(void)
{
    return thread.knows_stream ? thread.stream : (uintptr_t)CU_STREAM_PER_THREAD;
}

static uint64_t unrounded(uint64_t size)
{
    return round_up(thread.unrounded_size, ALIGNMENT) == size ? thread.unrounded_size : size;
}

static word on_align_up(word size, word alignment)
{
    thread.unrounded_size = size;
    return original.align_up(size, alignment);
}

static word on_expand(word result, word self, word size, word blocks, word stream)
{
    return try_growing(&(struct attempt){.size = unrounded(size), .stream = noticed_stream()},
                       original.expand, (struct arguments){{result, self, size, blocks, stream}});
}

static word on_take_block(word result, word self, const word *block, word size)
{
    record(EVENT_ALLOCATE, *block, unrounded(size), noticed_stream());
    thread.knows_stream = false;
    return original.take_block(result, self, block, size);
}

static word on_free_block(word result, word self, word address, word size)
{
    record(EVENT_COMPLETE, address, size, noticed_stream());
    thread.knows_stream = false;
    return original.free_block(result, self, address, size);
}

#define OLD_POOL "_ZN3rmm2mr*20pool_memory_resourceINS0_22device_memory_resourceE"
#define OLD_ARENA "_ZN3rmm2mr21arena_memory_resourceINS0_22device_memory_resourceEE"
#define DO_ALLOCATE "11do_allocateEmNS_16cuda_stream_viewE"
#define DO_DEALLOCATE "13do_deallocateEPvmNS_16cuda_stream_viewE"
#define NEW_POOL "_ZN3rmm*25pool_memory_resource_impl"
#define NEW_ARENA "_ZN3rmm*26arena_memory_resource_impl"
#define STREAM "N4cuda3__410stream_refE"

// Each list is all that one resource needs in one layout.
static const struct hook {
    const char *pattern;
    void *original, *replacement;
} pools[][6] =
    {
        {{"_ZN3rmm*20pool_memory_resourceC1EN4cuda*mSt8optionalImE", &original.make_pool, on_make_pool},
         {"_ZN3rmm*8align_upEmm", &original.align_up, on_align_up},
         {NEW_POOL "11expand_poolEmRNS?_20coalescing_free_listE*stream_*E", &original.expand, on_expand},
         {NEW_POOL "19allocate_from_blockERKNS?_5blockEm", &original.take_block, on_take_block},
         {NEW_POOL "10free_blockEPvm", &original.free_block, on_free_block}},
        {{OLD_POOL "EC1EPS2_mSt8optionalImE", &original.make_pool, on_make_pool},
         {OLD_POOL "*" DO_ALLOCATE, &original.pool_allocate, on_pool_do_allocate},
         {OLD_POOL "*" DO_DEALLOCATE, &original.pool_free, on_pool_do_deallocate}},
},
  arenas[][6] = {
      {{"_ZN3rmm*21arena_memory_resourceC1EN4cuda*St8optionalImEb", &original.make_arena, on_make_arena},
       {NEW_ARENA "8allocateE" STREAM "mm", &original.arena_allocate, on_arena_allocate},
       {NEW_ARENA "13allocate_syncEmm", &original.arena_allocate_sync, on_arena_allocate_sync},
       {NEW_ARENA "10deallocateE" STREAM "Pvmm", &original.arena_free, on_arena_deallocate},
       {NEW_ARENA "15deallocate_syncEPvmm", &original.arena_free_sync, on_arena_deallocate_sync}},
      {{"_ZN3rmm2mr6detail5arena12global_arenaC1E*St8optionalImE", &original.make_arena, on_make_arena},
       {OLD_ARENA DO_ALLOCATE, &original.arena_allocate, on_arena_do_allocate},
       {OLD_ARENA DO_DEALLOCATE, &original.arena_free, on_arena_do_deallocate}},
};

static struct symbol resolve(const struct module *extension, const char *pattern)
{
    struct symbol symbol = module_symbol_like(extension, pattern);
    struct module library;
    if (symbol.name && !symbol.address && module_named("librmm.so", &library))
        return module_symbol_like(&library, symbol.name);
    return symbol;
}

static bool install(const struct module *extension, const struct hook *hooks)
{
    for (const struct hook *hook = hooks; hook->pattern; hook++)
        if (!resolve(extension, hook->pattern).address)
            return false;
    for (const struct hook *hook = hooks; hook->pattern; hook++) {
        struct symbol symbol = resolve(extension, hook->pattern);
        *(void **)hook->original = symbol.address;
        module_redirect(extension, (struct redirection[]){{symbol.name, hook->replacement}, {0}});
    }
    return true;
}

// The shim gives the file name of the loaded Python module that makes the resources.
EXPORTED void gpumem_watch_rmm(const char *extension_name)
{
    if (!recorder_start())
        return;
    struct module extension;
    bool found = module_named(extension_name, &extension);
    bool pool = found && (install(&extension, pools[0]) || install(&extension, pools[1]));
    bool arena = found && (install(&extension, arenas[0]) || install(&extension, arenas[1]));
    if (!pool || !arena)
        spool_warn(false,
                   "RMM's %s is opaque, and shows as the program's own large allocations: gpumem does not "
                   "know this RMM (it knows 25.10 to 26.10)",
                   pool ? "arena" : "pool");
}

const struct adapter rmm_adapter = {.framework = FRAMEWORK_RMM, .on_stream_asked = on_stream_asked};
