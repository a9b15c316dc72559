// The interface of a gpumem strategy: a memory pool that `gpumem replay` sends recorded requests to.
// The built-in strategies and plug-ins are both written against it. It is C99 and C++11, and needs no
// library.
//
//   request   one allocation that a program asks of its pool
//   grant     the pool's answer
//   device    where the pool gets memory: a real GPU or a simulated one
//   segment   memory that the pool took from the device
//
// A plug-in is a shared library that defines `gpumem_plugin`. Its addresses are only numbers: it must keep
// all its records on the host. Calls come from one thread. One replay may create several pools, each after
// the last is destroyed, so state belongs in the pool and not in globals.
//
// gpumem runs plug-ins of its own version and of all earlier ones. Structures grow only at their ends, and
// each addition raises the version. Those that are passed by value or in arrays never change.
#ifndef GPUMEM_PLUGIN_H
#define GPUMEM_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUMEM_PLUGIN_VERSION 1

// Every grant is aligned to this, as CUDA promises. So is every segment.
#define GPUMEM_ALIGNMENT 256
// Reservations and mappings come in multiples of this.
#define GPUMEM_PAGE (UINT64_C(2) << 20)
// More than any size, and small enough to add sizes to.
#define GPUMEM_UNLIMITED (UINT64_C(1) << 62)

enum gpumem_quantity {
    GPUMEM_CAPACITY, // of the whole GPU; GPUMEM_UNLIMITED where neither the trace nor the user gives one
    GPUMEM_FREE,     // the part of that which the pool could still take; GPUMEM_UNLIMITED likewise
    GPUMEM_RESERVED, // what the pool holds
    GPUMEM_LIMIT,    // the most that it may hold, or GPUMEM_UNLIMITED
    GPUMEM_SPAN,     // a finite size that the pool cannot outgrow: how large a reservation is worth making
};

// The device keeps the accounts, so no strategy reports its own score. False is out of memory. A call that
// breaks a rule ends the replay with an error.
struct gpumem_device {
    // As cuMemAlloc and cuMemFree.
    bool (*allocate)(struct gpumem_device *device, uint64_t size, uint64_t *address);
    void (*free)(struct gpumem_device *device, uint64_t address);
    // Addresses with no memory behind them. All must be unmapped before they are given up.
    bool (*reserve)(struct gpumem_device *device, uint64_t size, uint64_t *address);
    void (*unreserve)(struct gpumem_device *device, uint64_t address);
    // Backs part of a reservation with pieces of `page` bytes: all of it or none. Only whole pieces can be
    // unmapped.
    bool (*map)(struct gpumem_device *device, uint64_t address, uint64_t size, uint64_t page);
    void (*unmap)(struct gpumem_device *device, uint64_t address, uint64_t size);
    // As waiting for the GPU: before this returns, the strategy's `free` is called for each request that the
    // program has let go and that other streams still used. Within `allocate`, it counts as a retry.
    // Within `free`, those calls come once that has returned.
    void (*wait_for_frees)(struct gpumem_device *device);
    uint64_t (*query)(struct gpumem_device *device, enum gpumem_quantity quantity);
    // For a setting that limits the pool. It replaces the recorded limit, but not --pool-limit.
    void (*set_limit)(struct gpumem_device *device, uint64_t bytes);
};

struct gpumem_request {
    uint64_t size;         // above 0
    uint64_t stream;       // only a name; 0 is the default stream
    uint64_t private_pool; // as of a CUDA graph; 0 is the default pool
    uint64_t free_stream;  // in `free`: the stream on which the program let go
    uint64_t time_us;      // of the allocation, or in `free` of the free, since the recording began
};

struct gpumem_grant {
    uint64_t address;
    void *handle; // the strategy's own, which it gets back in `free`
};

struct gpumem_setting {
    const char *key, *help;
};

// Of a checkpoint. Addresses are the recorded ones.
struct gpumem_saved_block {
    uint64_t address, size, stream;
    uint64_t extent;           // with its unsplit tail; 0 where unknown
    struct gpumem_grant grant; // to fill in; a block that is left with address 0 is requested anew
};

struct gpumem_saved_segment {
    uint64_t address, size, stream, private_pool;
    bool mapped;                       // it was part of a reservation
    bool small;                        // the pool kept it for small requests
    struct gpumem_saved_block *blocks; // its live ones, from the lowest up
    size_t block_count;
};

struct gpumem_strategy {
    uint32_t version; // GPUMEM_PLUGIN_VERSION
    const char *name;
    // The device outlives the pool. Null is a failure.
    void *(*create)(struct gpumem_device *device);
    // Frees the pool's records, even with requests live. The device takes back what memory is left.
    void (*destroy)(void *pool);
    // False is out of memory.
    bool (*allocate)(void *pool, const struct gpumem_request *request, struct gpumem_grant *grant);
    void (*free)(void *pool, const struct gpumem_request *request, struct gpumem_grant grant);

    // The rest may be null.

    const char *summary;
    const struct gpumem_setting *settings; // ends with a null key
    // Takes one KEY:VALUE of --config, with a key from `settings`. Returns null, or why the value is wrong.
    const char *(*set)(void *pool, const char *key, const char *value);
    // The program makes its pool now, after all settings: the time to take an initial segment. False is out
    // of memory.
    bool (*start)(void *pool);
    // The program asks for idle memory to be released: of one private pool, or with 0 of the default pool and
    // all closed ones.
    void (*trim)(void *pool, uint64_t private_pool);
    // The private pool's owner is gone.
    void (*close_private_pool)(void *pool, uint64_t private_pool);
    // Without this, a program that asks for it ends as `unsupported`.
    uint64_t (*largest_free_block)(void *pool);
    // Where a trace starts with memory in use and the strategy has the recorded allocator's name, this
    // rebuilds each segment as it was, from the lowest up, in place of `start`. False where it cannot.
    bool (*restore)(void *pool, struct gpumem_saved_segment *segment);
};

__attribute__((visibility("default"))) extern const struct gpumem_strategy gpumem_plugin;

#ifdef __cplusplus
}
#endif

#endif
