// The caching allocator exports none of its methods. Its sibling, CUDAPluggableAllocator, exports both its
// methods and its vtable, and the two classes share a base, so a slot in one is the same slot in the other.
#include "trace/recorder/pytorch/layout.h"

#include <stdio.h>

#include "lib/text.h"

#define ALLOCATOR_POINTER "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
#define SIBLING "N5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator"

enum {
    VTABLE_HEADER_WORDS = 2
};

struct sibling {
    struct module module;
    void *const *methods;
    size_t count;
    void **own_methods; // the caching allocator's
};

static bool find_sibling(const char *library, struct sibling *sibling)
{
    if (!module_named(library, &sibling->module))
        return false;
    struct symbol vtable = module_symbol(&sibling->module, "_ZTV" SIBLING "E");
    if (!vtable.address || vtable.size <= VTABLE_HEADER_WORDS * sizeof(void *))
        return false;
    sibling->methods = (void *const *)vtable.address + VTABLE_HEADER_WORDS;
    sibling->count = vtable.size / sizeof(void *) - VTABLE_HEADER_WORDS;
    return true;
}

// `method` is the mangled name with its parameters, so one whose signature has changed is not found.
static void **slot_of(const struct sibling *sibling, const char *method)
{
    char name[256];
    snprintf(name, sizeof name, "_Z" SIBLING "%s", method);
    struct symbol symbol = module_symbol(&sibling->module, name);
    void **slot = NULL;
    for (size_t i = 0; symbol.address && i < sibling->count; i++) {
        if (sibling->methods[i] != symbol.address)
            continue;
        // A linker that folds identical functions leaves no way to tell them apart.
        if (slot)
            return NULL;
        slot = sibling->own_methods + i;
    }
    return slot;
}

// Wrappers pass on only the parameters that they know, so theirs must be the whole list.
static void **exact_slot_of(const struct sibling *sibling, const char *method)
{
    char name[256];
    snprintf(name, sizeof name, "_Z" SIBLING "%s", method);
    return text_equal(module_symbol(&sibling->module, name).name, name) ? slot_of(sibling, method) : NULL;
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

    struct sibling sibling = {.own_methods = *(void ***)*pointer};
    const char *const *type_info = sibling.own_methods[-1];
    if (!type_info || !text_has(type_info[1], "22NativeCachingAllocatorE"))
        return PYTORCH_OTHER_BACKEND;
    if (!find_sibling("libtorch_cuda.so", &sibling) && !find_sibling("libtorch_python.so", &sibling)) {
        error_set(error, FAULT_MACHINE, "its allocator's methods were not found");
        return PYTORCH_UNKNOWN;
    }
    *layout = (struct pytorch_layout){
        .allocator = *pointer,
        .attach = slot_of(&sibling, "27attachAllocatorTraceTrackerESt8functionIFvRK"),
        .init = exact_slot_of(&sibling, "4initEi"),
        .empty_cache = exact_slot_of(&sibling, "10emptyCacheESt4pairIyyE"),
        .set_fraction = exact_slot_of(&sibling, "17setMemoryFractionEda"),
        .get_fraction = exact_slot_of(&sibling, "17getMemoryFractionEa"),
        .begin_pool =
            exact_slot_of(&sibling, "19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE"),
        .end_pool = exact_slot_of(&sibling, "17endAllocateToPoolEaSt4pairIyyE"),
        .new_strings = slot_of(&sibling, "4nameB5cxx11Ev"),
    };
    layout->has_pool_ids = layout->empty_cache;
    if (!layout->empty_cache)
        layout->empty_cache = exact_slot_of(&sibling, "10emptyCacheEv");
    if (layout->attach && layout->init && layout->empty_cache && layout->set_fraction)
        return PYTORCH_KNOWN;
    error_set(error, FAULT_MACHINE, "its allocator has %s",
              layout->attach ? "unfamiliar methods" : "no trace tracker");
    return PYTORCH_UNKNOWN;
}
