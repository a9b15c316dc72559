// Records JAX's pool: each request, or only samples of its own statistics.
//
// The plug-in exports nothing of XLA's BFC allocator, but JAX's wheels keep their symbol table. That leads to
// the allocator's vtable, where two methods are wrapped.
#include "trace/recorder/adapters/bfc.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/symbol_table.h"
#include "trace/recorder/entry.h"

static struct bfc_class class = {FRAMEWORK_JAX};
static struct module plugin;
static atomic_bool blind;

static uint64_t on_allocate(void *self, size_t alignment, size_t size, const void *attributes)
{
    return bfc_allocate(&class, self, alignment, size, attributes);
}

static void on_free(void *self, uint64_t address)
{
    bfc_free(&class, self, address);
}

static void **slot_of(struct symbol vtable, const void *method)
{
    for (void **slot = vtable.address; method && (char *)slot < (char *)vtable.address + vtable.size; slot++)
        if (*slot == method)
            return slot;
    return NULL;
}

static bool hook(void)
{
    struct symbol symbols[] = {{"_ZTV" BFC_CLASS "E"}, {BFC_ALLOCATE}, {BFC_FREE}, {BFC_STATISTICS}, {0}};
    symbol_table_find(&plugin, symbols);
    void **allocate = slot_of(symbols[0], symbols[1].address),
         **free = slot_of(symbols[0], symbols[2].address);
    if (!allocate || !free || !symbols[3].address)
        return false;
    class.allocate = *allocate;
    class.free = *free;
    class.get_statistics = symbols[3].address;
    return module_patch(free, on_free) && module_patch(allocate, on_allocate);
}

// The shim calls this once the GPU plug-in is loaded. 0 where it cannot be seen into.
EXPORTED int gpumem_watch_jax(int with_requests)
{
    static bool hooked;
    if (!recorder_start())
        return false;
    class.records_requests = with_requests;
    if (!hooked && module_named("xla_cuda_plugin.so", &plugin)) {
        hooked = hook();
        blind = !hooked && !with_requests;
    }
    return hooked;
}

// A pool that could not be seen into is known by its driver calls alone.
static enum claim claims(enum kind kind, const struct native_stack *stack)
{
    return blind && !spool_entry_point && native_stack_enters(stack, &plugin) ? CLAIM_SEGMENT : CLAIM_NONE;
}

const struct adapter jax_adapter = {.framework = FRAMEWORK_JAX, .claims = claims};
