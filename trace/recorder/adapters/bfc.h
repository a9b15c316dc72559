// XLA's BFC allocator, of which JAX and TensorFlow each have a copy. Their adapters wrap two of its virtual
// methods with these, and the pool works as it would alone.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "trace/model/frameworks.h"
#include "trace/spool/records.h"

#define BFC_CLASS "N3tsl12BFCAllocator"
#define BFC_ALLOCATE "_Z" BFC_CLASS "11AllocateRawEmmRKNS_20AllocationAttributesE"
#define BFC_FREE "_Z" BFC_CLASS "13DeallocateRawEPv"
#define BFC_STATISTICS "_Z" BFC_CLASS "8GetStatsEv"

// One framework's copy of the class.
struct bfc_class {
    enum framework_id framework;
    bool records_requests; // or else only samples of its own statistics, and failures
    uint64_t (*allocate)(void *self, size_t alignment, size_t size, const void *attributes);
    void (*free)(void *self, uint64_t address);
    void (*get_statistics)(void *result, void *self);
    spool_id (*operation_here)(void); // labels this thread's request; may be null
};

// For a new allocator. They are recorded once it turns out to be for a GPU.
void bfc_keep_settings(void *self, const char *settings, uint64_t limit);

uint64_t bfc_allocate(const struct bfc_class *class, void *self, size_t alignment, size_t size,
                      const void *attributes);
void bfc_free(const struct bfc_class *class, void *self, uint64_t address);
