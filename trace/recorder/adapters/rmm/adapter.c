// Records RMM's pools and arenas by standing in for their methods, whose names spell out each signature. From
// 26.06 those are in librmm, whoever calls them. Before that they are templates, which only the Python
// extension exports.
#include <inttypes.h>

#include "lib/array.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/adapters/rmm/guard.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/core/symbol_table.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"

enum {
    ALIGNMENT = 256,
    HOME_SLOTS = 1024,
};

typedef uint64_t word;

static struct {
    void *make_pool, *make_arena;
    void *pool_allocate, *arena_allocate, *expand;
    void (*pool_free)(word, word, word, word), (*arena_free)(word, word, word, word, word);
    word (*take_block)(word, word, const word *, word), (*free_block)(word, word, word, word);
    word (*align_up)(word, word);
} original;

// A call that is under way, and the request that fails if it throws.
struct attempt {
    struct attempt *outer;
    struct pool_call outer_call;
    word resource;
    uint64_t size, stream;
    const char *constructor;
};

static _Thread_local struct {
    struct attempt *attempt;
    uint64_t unrounded_size, stream;
    bool knows_stream;
} thread;

// What is known of a resource, in the slot that its address chooses.
static struct home {
    // Its address, above its GPU in the low 16 bits. One with no GPU is passed over: it holds pinned host
    // memory, or it lives inside another pool.
    _Atomic word place;
    // Only its first segment shows that a new resource is on the GPU, and what size an arena came to.
    _Atomic word unannounced;
    char settings[80]; // but for the last value
    bool starts_empty;
} homes[HOME_SLOTS];

static struct home *home_of(word resource)
{
    return &homes[spool_mix(0, resource) % HOME_SLOTS];
}

static int16_t settle(word resource, int16_t device)
{
    home_of(resource)->place = resource << 16 | (uint16_t)device;
    return device;
}

static int16_t device_of(word resource, uint64_t address)
{
    word place = home_of(resource)->place;
    if (place >> 16 == resource)
        return (int16_t)(uint16_t)place;
    return (int16_t)(address ? settle(resource, gpus_holding(address)) : gpus_current());
}

static void record_settings(int16_t device, const char *start, uint64_t size)
{
    char settings[128] = "";
    text_append(settings, sizeof settings, "%s:%" PRIu64, start, size);
    pool_record_settings(FRAMEWORK_RMM, device, settings);
}

static void announce(word resource, int16_t device, uint64_t segment)
{
    struct home *home = home_of(resource);
    if (atomic_compare_exchange_strong(&home->unannounced, &resource, 0) && (segment || home->starts_empty))
        record_settings(device, home->settings, home->starts_empty ? 0 : segment);
}

static void record(enum event_type type, word resource, uint64_t address, uint64_t size, uint64_t stream)
{
    if (!size)
        return;
    for (const struct attempt *attempt = thread.attempt; attempt; attempt = attempt->outer)
        if (attempt->resource != resource)
            settle(attempt->resource, SPOOL_NO_DEVICE);
    int16_t device = device_of(resource, address);
    if (device == SPOOL_NO_DEVICE)
        return;
    if (type == EVENT_FAILURE)
        announce(resource, device, 0);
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
    record(EVENT_FAILURE, thread.attempt->resource, 0, thread.attempt->size, thread.attempt->stream);
    end_attempt();
}

static void on_segment(int16_t device, uint64_t size)
{
    announce(thread.attempt->resource, device, size);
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
    thread.knows_stream = false;
    return result;
}

// The first argument is the resource.
static word serve(const void *function, uint64_t size, uint64_t stream, struct arguments arguments)
{
    word resource = arguments.registers[0];
    word address = try_growing(&(struct attempt){.resource = resource, .size = size, .stream = stream},
                               function, arguments);
    record(EVENT_ALLOCATE, resource, address, size, stream);
    return address;
}

static void welcome(word resource, const char *settings, bool starts_empty)
{
    struct home *home = home_of(resource);
    *home = (struct home){.unannounced = resource, .starts_empty = starts_empty};
    text_append(home->settings, sizeof home->settings, "%s", settings);
}

static void make_pool(word initial, word maximum, word has_maximum, struct arguments arguments)
{
    word resource = arguments.registers[0];
    char settings[sizeof homes->settings] = "";
    if ((uint8_t)has_maximum)
        text_append(settings, sizeof settings, "maximum_pool_size:%" PRIu64 ",", maximum);
    text_append(settings, sizeof settings, "initial_pool_size");
    welcome(resource, settings, !initial);
    try_growing(&(struct attempt){.resource = resource, .constructor = CALL_RMM_POOL}, original.make_pool,
                arguments);
}

// Releases pass the upstream in different ways.
static void make_arena(word resource, struct arguments arguments)
{
    welcome(resource, "arena_size", false);
    try_growing(&(struct attempt){.resource = resource, .constructor = CALL_RMM_ARENA}, original.make_arena,
                arguments);
}

// Up to 26.04, both resources have two virtual methods.

static void on_make_pool(word self, word upstream, word initial, word maximum, word has_maximum)
{
    make_pool(initial, maximum, has_maximum,
              (struct arguments){{self, upstream, initial, maximum, has_maximum}});
}

// This makes the arena's first member, which follows the pointer to its vtable.
static void on_make_global_arena(word self, word b, word c, word d, word e, word f, struct stacked stack)
{
    make_arena(self - sizeof(void *), (struct arguments){{self, b, c, d, e, f}, stack});
}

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
    record(EVENT_COMPLETE, self, address, size, stream);
    original.pool_free(self, address, size, stream);
}

static void on_arena_do_deallocate(word self, word address, word size, word stream)
{
    record(EVENT_COMPLETE, self, address, size, stream);
    original.arena_free(self, address, size, stream, 0);
}

// From 26.06, the arena's methods are in librmm, and its synchronous ones call these.

static void on_make_arena(word self, word b, word c, word d, word e, word f, struct stacked stack)
{
    make_arena(self, (struct arguments){{self, b, c, d, e, f}, stack});
}

static word on_arena_allocate(word self, word stream, word size, word alignment)
{
    return serve(original.arena_allocate, size, stream, (struct arguments){{self, stream, size, alignment}});
}

static void on_arena_deallocate(word self, word stream, word address, word size, word alignment)
{
    record(EVENT_COMPLETE, self, address, size, stream);
    original.arena_free(self, stream, address, size, alignment);
}

// The pool's constructor comes to this after its first call of CUDA, so even one that starts CUDA is seen.
static void on_initialize_pool(word self, word initial, word maximum, word has_maximum)
{
    make_pool(initial, maximum, has_maximum, (struct arguments){{self, initial, maximum, has_maximum}});
}

// Its other methods are inlined, so a request is pieced together from its steps: it looks up the stream,
// rounds the size, grows the pool if it must, and takes a block.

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
    struct attempt attempt = {.resource = self, .size = unrounded(size), .stream = noticed_stream()};
    result = try_growing(&attempt, original.expand, (struct arguments){{result, self, size, blocks, stream}});
    // Growing rounds other sizes.
    thread.unrounded_size = attempt.size;
    on_stream_asked(attempt.stream);
    return result;
}

static word on_take_block(word result, word self, const word *block, word size)
{
    record(EVENT_ALLOCATE, self, *block, unrounded(size), noticed_stream());
    thread.knows_stream = false;
    return original.take_block(result, self, block, size);
}

static word on_free_block(word result, word self, word address, word size)
{
    record(EVENT_COMPLETE, self, address, size, noticed_stream());
    thread.knows_stream = false;
    return original.free_block(result, self, address, size);
}

#define LIBRARY "librmm.so"
#define OLD_POOL "_ZN3rmm2mr*20pool_memory_resourceINS0_22device_memory_resourceE"
#define OLD_ARENA "_ZN3rmm2mr21arena_memory_resourceINS0_22device_memory_resourceEE"
#define DO_ALLOCATE "11do_allocateEmNS_16cuda_stream_viewE"
#define DO_DEALLOCATE "13do_deallocateEPvmNS_16cuda_stream_viewE"
#define NEW_POOL "_ZN3rmm*25pool_memory_resource_impl"
#define NEW_ARENA "_ZN3rmm*26arena_memory_resource_impl"
#define STREAM "N4cuda3__410stream_refE"

enum {
    MOST_HOOKS = 6
};

// Each list is all that one resource needs in one layout.
static const struct hook {
    const char *pattern;
    void *original, *replacement;
} new_pool[MOST_HOOKS] = {
    {NEW_POOL "15initialize_poolEmSt8optionalImE", &original.make_pool, on_initialize_pool},
    {"_ZN3rmm*8align_upEmm", &original.align_up, on_align_up},
    {NEW_POOL "11expand_poolEmRNS?_20coalescing_free_listE*stream_*E", &original.expand, on_expand},
    {NEW_POOL "19allocate_from_blockERKNS?_5blockEm", &original.take_block, on_take_block},
    {NEW_POOL "10free_blockEPvm", &original.free_block, on_free_block},
};
static const struct hook new_arena[MOST_HOOKS] = {
    {NEW_ARENA "C1EN4cuda*St8optionalImEb", &original.make_arena, on_make_arena},
    {NEW_ARENA "8allocateE" STREAM "mm", &original.arena_allocate, on_arena_allocate},
    {NEW_ARENA "10deallocateE" STREAM "Pvmm", &original.arena_free, on_arena_deallocate},
};
static const struct hook old_pool[MOST_HOOKS] = {
    {OLD_POOL "EC1EPS2_mSt8optionalImE", &original.make_pool, on_make_pool},
    {OLD_POOL "*" DO_ALLOCATE, &original.pool_allocate, on_pool_do_allocate},
    {OLD_POOL "*" DO_DEALLOCATE, &original.pool_free, on_pool_do_deallocate},
};
static const struct hook old_arena[MOST_HOOKS] = {
    {"_ZN3rmm2mr6detail5arena12global_arenaC1E*St8optionalImE", &original.make_arena, on_make_global_arena},
    {OLD_ARENA DO_ALLOCATE, &original.arena_allocate, on_arena_do_allocate},
    {OLD_ARENA DO_DEALLOCATE, &original.arena_free, on_arena_do_deallocate},
};

// Where librmm's own constructors lie. Each is empty unless its resource is hooked.
static struct symbol pool_start, arena_start;

static struct symbol resolve(const struct module *module, const char *pattern)
{
    struct symbol symbol = module_symbol_like(module, pattern);
    struct module library;
    if (symbol.name && !symbol.address && module_named(LIBRARY, &library))
        return module_symbol_like(&library, symbol.name);
    return symbol;
}

// Returns the first hook's symbol, or an empty one where the module lacks any.
static struct symbol install(const struct module *module, const struct hook *hooks,
                             void (*redirect)(const struct module *, const struct redirection *))
{
    struct symbol found[MOST_HOOKS] = {0};
    struct redirection redirections[MOST_HOOKS] = {0};
    for (size_t i = 0; hooks[i].pattern; i++)
        if (!(found[i] = resolve(module, hooks[i].pattern)).address)
            return (struct symbol){0};
    for (size_t i = 0; hooks[i].pattern; i++) {
        *(void **)hooks[i].original = found[i].address;
        redirections[i] = (struct redirection){found[i].name, hooks[i].replacement};
    }
    redirect(module, redirections);
    return *found;
}

static void warn_unless(bool pool, bool arena)
{
    if (!pool || !arena)
        spool_warn(false,
                   "RMM's %s is opaque, and shows as the program's own large allocations: gpumem does not "
                   "know this RMM (it knows 25.10 to 26.10)",
                   pool ? "arena" : "pool");
}

// A program that is built on the templates calls its own copies directly, where nothing can stand in.
static void warn_of_templates(void)
{
    struct module program = module_of_program();
    struct symbol vtables[] = {
        {"_ZTVN3rmm2mr20pool_memory_resourceI*"}, {"_ZTVN3rmm2mr21arena_memory_resourceI*"}, {0}};
    symbol_table_find(&program, vtables);
    if (vtables[0].address || vtables[1].address)
        spool_warn(false,
                   "RMM's pool is opaque, and shows as the program's own large allocations: in C++, gpumem "
                   "needs RMM 26.06 or later. Or wrap the pool in a logging_resource_adaptor, and give "
                   "its log to gpumem report");
}

static atomic_bool library_seen, library_has_pools;

static void watch_library(void)
{
    struct module library;
    if (library_seen || !module_named(LIBRARY, &library) || atomic_exchange(&library_seen, true))
        return;
    library_has_pools = module_symbol_like(&library, NEW_POOL "*").address;
    if (!library_has_pools) {
        warn_of_templates();
        return;
    }
    pool_start = install(&library, new_pool, module_replace);
    arena_start = install(&library, new_arena, module_replace);
    warn_unless(pool_start.address, arena_start.address);
}

// The shim gives the file name of the loaded Python module that makes the resources.
EXPORTED void gpumem_watch_rmm(const char *extension_name)
{
    if (!recorder_start())
        return;
    watch_library();
    if (library_has_pools)
        return;
    struct module extension;
    bool found = module_named(extension_name, &extension);
    warn_unless(found && install(&extension, old_pool, module_redirect).address,
                found && install(&extension, old_arena, module_redirect).address);
}

static bool is_under(const struct native_stack *stack, struct symbol function)
{
    uintptr_t start = (uintptr_t)function.address;
    return native_stack_enters(stack, &(struct module){.start = start, .end = start + function.size});
}

static void on_unseen_pool(int16_t device, uint64_t size)
{
    spool_warn(false,
               "librmm was loaded after CUDA had started, so any maximum size of its first pool is not "
               "known: give it to a replay as --config=maximum_pool_size:SIZE");
    record_settings(device, "initial_pool_size", size);
}

static void on_unseen_arena(int16_t device, uint64_t size)
{
    record_settings(device, "arena_size", size);
}

// A constructor is under way before it is hooked where it starts CUDA, or where librmm is loaded after that.
static void on_stray_memory(const struct native_stack *stack)
{
    watch_library();
    if (is_under(stack, pool_start))
        pool_call = (struct pool_call){FRAMEWORK_RMM, STAGE_GROWING, on_unseen_pool, CALL_RMM_POOL};
    else if (is_under(stack, arena_start))
        pool_call = (struct pool_call){FRAMEWORK_RMM, STAGE_GROWING, on_unseen_arena, CALL_RMM_ARENA};
}

const struct adapter rmm_adapter = {.framework = FRAMEWORK_RMM,
                                    .on_cuda_start = watch_library,
                                    .on_stray_memory = on_stray_memory,
                                    .on_stream_asked = on_stream_asked};
