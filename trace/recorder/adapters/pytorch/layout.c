// The caching allocator exports none of its methods. Its sibling, CUDAPluggableAllocator, exports both its
// methods and its vtable, and the two classes share a base, so a slot in one is the same slot in the other.
#include "trace/recorder/adapters/pytorch/layout.h"

#include <stdio.h>

#include "lib/text.h"
#include "trace/recorder/core/symbol_table.h"

#define ALLOCATOR_POINTER "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
#define NATIVE "3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator"
#define SIBLING "N5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator"

enum {
    VTABLE_HEADER_WORDS = 2
};

static bool find_sibling(const char *library, struct sibling *sibling)
{
    if (!module_named(library, &sibling->module))
        return false;
    struct symbol vtable = module_symbol(&sibling->module, "_ZTV" SIBLING "E");
    if (!vtable.address || vtable.size <= VTABLE_HEADER_WORDS * sizeof(void *))
        return false;
    sibling->methods = (void **)vtable.address + VTABLE_HEADER_WORDS;
    sibling->count = vtable.size / sizeof(void *) - VTABLE_HEADER_WORDS;
    return true;
}

static struct symbol method_symbol(const struct sibling *sibling, const char *method)
{
    char name[256];
    snprintf(name, sizeof name, "_Z" SIBLING "%s", method);
    return module_symbol(&sibling->module, name);
}

static void **find_slot(void **methods, size_t count, const void *address)
{
    void **slot = NULL;
    for (size_t i = 0; address && i < count; i++) {
        if (methods[i] != address)
            continue;
        // A linker that folds identical functions leaves no way to tell them apart.
        if (slot)
            return NULL;
        slot = methods + i;
    }
    return slot;
}

void **pytorch_pluggable_slot(const struct pytorch_layout *layout, const char *method)
{
    const struct sibling *sibling = &layout->sibling;
    return sibling->count
               ? find_slot(sibling->methods, sibling->count, method_symbol(sibling, method).address)
               : NULL;
}

// The same slot in the caching allocator's vtable.
static void **slot_of(const struct pytorch_layout *layout, const char *method)
{
    void **slot = pytorch_pluggable_slot(layout, method);
    return slot ? *(void ***)layout->allocator + (slot - layout->sibling.methods) : NULL;
}

// Wrappers pass on only the parameters that they know, so theirs must be the whole list.
static void **exact_slot_of(const struct pytorch_layout *layout, const char *method)
{
    return text_ends(method_symbol(&layout->sibling, method).name, method) ? slot_of(layout, method) : NULL;
}

// The sibling leaves these to the base class, so only the library's own symbol table names them.
static void find_unshared(const struct module *c10_cuda, struct pytorch_layout *layout)
{
    struct symbol found[] = {
        {"_ZNK" NATIVE "9isEnabledEv"},
        {"_ZN" NATIVE "18createOrIncrefPoolEaSt4pairIyyESt10shared_ptrINS1_13CUDAAllocatorEE"},
        {"_ZN" NATIVE "10setNoSplitEaSt4pairIyyE"},
        {"_ZN" NATIVE "16markCaptureBeginEa"},
        {0}};
    symbol_table_find(c10_cuda, found);
    void **methods = *(void ***)layout->allocator;
    layout->is_enabled = find_slot(methods, layout->sibling.count, found[0].address);
    layout->create_pool = find_slot(methods, layout->sibling.count, found[1].address);
    layout->set_no_split = find_slot(methods, layout->sibling.count, found[2].address);
    layout->tells_captures_apart = found[3].address;
}

enum pytorch_verdict pytorch_layout_find(const struct module *c10_cuda, struct pytorch_layout *layout,
                                         struct error *error)
{
    // A C++ program that uses the pointer holds the live copy of it.
    struct module program = module_of_program();
    void **pointer = module_symbol(&program, ALLOCATOR_POINTER).address;
    if (!pointer)
        pointer = module_symbol(c10_cuda, ALLOCATOR_POINTER).address;
    if (!pointer) {
        error_set(error, FAULT_MACHINE, "its allocator was not found");
        return PYTORCH_UNKNOWN;
    }
    if (!*pointer)
        return PYTORCH_NOT_READY;

    *layout = (struct pytorch_layout){.allocator = *pointer,
                                      .checks_switches =
                                          module_symbol(c10_cuda, "_ZN3c105utils9check_envEPKc").name};
    bool found = find_sibling("libtorch_cuda.so", &layout->sibling) ||
                 find_sibling("libtorch_python.so", &layout->sibling);
    const char *const *type_info = (*(void ***)*pointer)[-1];
    if (!type_info || !text_has(type_info[1], "22NativeCachingAllocatorE"))
        return PYTORCH_OTHER_BACKEND;
    if (!found) {
        error_set(error, FAULT_MACHINE, "its allocator's methods were not found");
        return PYTORCH_UNKNOWN;
    }
    layout->attach = slot_of(layout, "27attachAllocatorTraceTrackerESt8functionIFvRK");
    layout->init = exact_slot_of(layout, "4initEi");
    layout->empty_cache = exact_slot_of(layout, "10emptyCacheESt4pairIyyE");
    layout->set_fraction = exact_slot_of(layout, "17setMemoryFractionEda");
    layout->get_fraction = exact_slot_of(layout, "17getMemoryFractionEa");
    layout->cache_info = exact_slot_of(layout, "9cacheInfoEaPm");
    layout->begin_pool =
        exact_slot_of(layout, "19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE");
    layout->end_pool = exact_slot_of(layout, "17endAllocateToPoolEaSt4pairIyyE");
    layout->observe_failures = exact_slot_of(layout, "25attachOutOfMemoryObserverESt8functionIFvlmmmEE");
    layout->share = exact_slot_of(layout, "14shareIpcHandleEPv");
    layout->new_strings = slot_of(layout, "4nameB5cxx11Ev");
    find_unshared(c10_cuda, layout);
    layout->has_pool_ids = layout->empty_cache;
    if (!layout->empty_cache)
        layout->empty_cache = exact_slot_of(layout, "10emptyCacheEv");
    if (layout->attach && layout->init && layout->empty_cache && layout->set_fraction)
        return PYTORCH_KNOWN;
    error_set(error, FAULT_MACHINE, "its allocator has %s",
              layout->attach ? "unfamiliar methods" : "no trace tracker");
    return PYTORCH_UNKNOWN;
}
