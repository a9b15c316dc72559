// Finds PyTorch's allocator and the methods in its vtable, with no table of versions.
#pragma once

#include "lib/error.h"
#include "trace/recorder/modules.h"

struct pytorch_layout {
    void *allocator;
    // Slots in its vtable. Those that an older release lacks are null.
    void **attach, **init, **empty_cache, **set_fraction, **get_fraction, **begin_pool, **end_pool;
    bool has_pool_ids; // in trace entries and as emptyCache's parameter, since 2.8
    bool new_strings;  // built with the C++11 std::string
};

enum pytorch_verdict {
    PYTORCH_KNOWN,
    PYTORCH_NOT_READY,     // its library is still being set up
    PYTORCH_OTHER_BACKEND, // not the caching allocator; the driver layer sees each request
    PYTORCH_UNKNOWN,       // the error says why
};

enum pytorch_verdict pytorch_layout_find(const struct module *c10_cuda, struct pytorch_layout *layout,
                                         struct error *error);
