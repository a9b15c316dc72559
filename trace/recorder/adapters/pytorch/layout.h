// Finds PyTorch's allocator and the methods in its vtable, with no table of versions.
#pragma once

#include "lib/error.h"
#include "trace/recorder/core/modules.h"

struct pytorch_layout {
    void *allocator;
    // The pluggable allocator's class, whose methods are exported.
    struct sibling {
        struct module module;
        void **methods;
        size_t count;
    } sibling;
    // Slots in its vtable. Those that an older release lacks are null.
    void **attach, **init, **empty_cache, **set_fraction, **get_fraction, **begin_pool, **end_pool,
        **cache_info, **observe_failures, **share;
    // These are null in a stripped library too.
    void **is_enabled, **create_pool, **set_no_split;
    bool has_pool_ids;         // in trace entries and as emptyCache's parameter, since 2.8
    bool new_strings;          // built with the C++11 std::string
    bool checks_switches;      // a variable that turns something on must be 1, where once any value did
    bool tells_captures_apart; // from other uses of a private pool, in which it then may release its cache
};

enum pytorch_verdict {
    PYTORCH_KNOWN,
    PYTORCH_NOT_READY,     // its library is still being set up
    PYTORCH_OTHER_BACKEND, // not the caching allocator; the driver layer sees each request
    PYTORCH_UNKNOWN,       // the error says why
};

enum pytorch_verdict pytorch_layout_find(const struct module *c10_cuda, struct pytorch_layout *layout,
                                         struct error *error);

// The slot in the pluggable allocator's vtable of the method whose mangled name starts so; null for none.
void **pytorch_pluggable_slot(const struct pytorch_layout *layout, const char *method);
