// The event model.
//
//   request   one allocation that a program asks of its pool: a tensor; with no pool, one cudaMalloc
//   pool      an allocator that holds driver memory and serves requests from it
//   segment   memory that a pool took from the driver
//   site      who did something and from where: process, thread, GPU, stream, call and stacks
//
// A trace has two layers on one clock: what the driver gave, and what each pool was asked.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What an allocation is. The values are stored in spools, so new ones go at the end.
enum kind {
    KIND_NONE,
    KIND_REQUEST, // the pool layer; all others are the driver's
    KIND_PLAIN,
    KIND_PITCHED,
    KIND_MANAGED,
    KIND_ASYNC,
    KIND_GRAPH_NODE,
    KIND_ARRAY,
    KIND_PHYSICAL, // cuMemCreate; its address is its handle
    KIND_RANGE,    // cuMemAddressReserve
    KIND_MAPPING,  // cuMemMap
    KIND_PINNED,
    KIND_REGISTERED,
    KIND_IMPORTED,        // another process's memory
    KIND_IMPORTED_HANDLE, // the same, as physical memory to map
    // Handles. Their size is what they were measured to cost.
    KIND_CONTEXT,
    KIND_STREAM,
    KIND_EVENT,
    KIND_MODULE, // and the driver's libraries; in a check, all loaded code
    KIND_GRAPH,
    KIND_GRAPH_EXEC,
    KIND_MEMORY_POOL,
    KIND_HANDLE, // a library's handle, plan or communicator
    KIND_STACKS, // only in a check: the kernels' local memory
    KIND_COUNT,
};

// The values are stored in spools, so new ones go at the end.
enum event_type {
    EVENT_ALLOCATE,
    EVENT_FREE,     // the program let go
    EVENT_COMPLETE, // the memory can be used again: later than the free where other streams or mappings held
                    // it
    EVENT_FAILURE,  // a request or a driver call failed
    EVENT_SEGMENT_ALLOCATE,
    EVENT_SEGMENT_FREE,
    EVENT_SEGMENT_MAP,
    EVENT_SEGMENT_UNMAP,
    EVENT_EMPTY_CACHE, // the program asked its pool to release idle memory; it follows the segments released
    EVENT_RETRY,       // the pool did so by itself, under a limit that the trace does not know
    EVENT_LIMIT,       // the pool may reserve `size` bytes from here on
    EVENT_SETTINGS,    // the pool's settings are `text` from here on
    EVENT_MEASUREMENT, // the driver said that the process holds `size`; the site's call made the change
    EVENT_EXTENT,      // in a checkpoint: the block at `address` spans `size` bytes, with its unsplit tail
    EVENT_LIBRARY_FAILURE, // a library's entry point returned `status`
    EVENT_SETTINGS_ASKED,  // the environment now asks for the settings in `text`
    EVENT_QUERY,           // the program called the pool's method `text`
    EVENT_ANSWER,          // that returned; for the largest free block, with `size`
    EVENT_OVERHEAD,        // `size` bytes of the context are the recorder's own
    EVENT_WORK, // a launch or copy that was unfinished at a fault; `size` older ones on its stream were not
                // kept
    // With `record --access`. In the first two, `status` is a kernel's parameter from 1 and `size` that
    // parameter's size (0 where it is all pointers), or `status` is 0 and `size` the length of a copy.
    EVENT_ACCESS,  // work used the memory at `address`
    EVENT_CAPTURE, // the thread's last graph will use it at each launch
    EVENT_GRAPH,   // the executable graph at `address` is given the captures that follow
    EVENT_GRAPH_LAUNCH,
    // The site's stream, or the host, waited for the event at `address`; or the host for the stream there.
    // `status` is an enum awaited.
    EVENT_ORDER,
    // An NVTX range named `text`. `address` pairs its two events within the process.
    EVENT_PHASE_BEGIN,
    EVENT_PHASE_END,
    // A pool said that it has `size` bytes in use, and has had at most `address`. `status` is 0 where that is
    // all that is known of its requests.
    EVENT_SAMPLE,
    // In trimmed history: `address` allocations, of `size` bytes in all, came and went at the site.
    EVENT_DROPPED,
    // With `record --access`.
    EVENT_SIGNAL,       // the event at `address` was recorded on the site's stream
    EVENT_NON_BLOCKING, // the site's stream was made so that it does not wait for the legacy stream
    EVENT_FORK,         // after CUDA had started, so the child cannot use it
    // With `record --rescue`: see rescues.h.
    EVENT_RESERVE, // the process holds a reserve of `size` bytes from here on
    EVENT_STARVED, // the site's call found no memory. It is a failure only if it is not rescued
    EVENT_RESCUE,  // what became of it: `status` is an enum rescue_outcome, and `address` the bytes freed
    EVENT_PRIVATE_POOL, // the rule in `text` holds for the site's private pool, or with none for all
    EVENT_TYPE_COUNT,
};

// A row of one of the catalog's tables. They count from 1, and 0 is none.
typedef int32_t row_id;

// Hashed whole, so it has no padding.
struct site {
    uint64_t stream;
    uint64_t private_pool;       // 0 is the default pool
    const char *call;            // the driver call
    const char *library, *entry; // the library that made it, and its entry point
    row_id process, gpu, pool;
    int32_t thread;
    row_id stack; // Python
    row_id native_stack;
    row_id forward_stack; // of the operation whose gradient is being computed
    row_id line;          // the frame that reports show: see lines.h
    uint16_t kind;
    uint16_t backward;
    uint32_t restored; // part of the checkpoint that the trace starts from
};

struct allocation {
    int64_t event; // its birth
    int64_t time_us;
    uint64_t address, size;
    const struct site *site;
    size_t slot;         // small, and unique among the live ones: an index for a consumer's own array
    row_id label, shape; // the last that were learnt: see labels.h
};

#define UNKNOWN_BYTES UINT64_MAX

struct event {
    enum event_type type;
    int64_t number; // orders the whole trace
    int64_t time_us;
    const struct site *site;
    uint64_t address, size;
    const struct allocation *allocation; // for the three events of a lifetime
    uint64_t free_bytes;                 // on the whole GPU, at a check or a failure
    int status;                          // of a failed call
    bool recovered;                      // a retry or a fallback overcame the failure
    const char *text;
    row_id label, shape; // of a failed request
};

// Where the event's memory was allocated, even for a free.
static inline const struct site *event_allocation_site(const struct event *event)
{
    return event->allocation ? event->allocation->site : event->site;
}

// Whether the event is part of the checkpoint that the trace starts from, and so of no history.
static inline bool event_restores(const struct event *event)
{
    return event->site->restored && event->type != EVENT_FREE && event->type != EVENT_COMPLETE;
}

// The names that a trace stores. Looking up an unknown one gives the COUNT.
const char *kind_name(enum kind kind);
enum kind kind_named(const char *name);
const char *event_type_name(enum event_type type);
enum event_type event_type_named(const char *name);

// Whether memory of this kind can be a segment or, in a program with no pool, a request.
static inline bool kind_fills_pools(enum kind kind)
{
    return kind >= KIND_PLAIN && kind <= KIND_PHYSICAL;
}

// Whether a kernel can be given a pointer into it.
static inline bool kind_is_addressable(enum kind kind)
{
    return (kind >= KIND_REQUEST && kind <= KIND_GRAPH_NODE) || kind == KIND_MAPPING || kind == KIND_IMPORTED;
}

static inline bool kind_is_handle(enum kind kind)
{
    return kind >= KIND_CONTEXT && kind <= KIND_HANDLE;
}

// Whether the program or its framework made this handle, and not a library for its own use.
static inline bool site_makes_handle(const struct site *site)
{
    return site->kind == KIND_HANDLE || site->kind == KIND_CONTEXT ||
           (kind_is_handle(site->kind) && !site->library);
}

// In a struct up to this size, a pointer to the start of an allocation is taken as meant.
#define ACCESS_SMALL_STRUCT 128
// Whether a pointer's low half could be a small integer or an everyday float. The padding after such a number
// often keeps the high half of an old pointer, and the two then point somewhere.
static inline bool word_could_be_number(uint64_t word)
{
    uint32_t magnitude = (uint32_t)word & 0x7fffffff;
    return magnitude < 1 << 20 || (magnitude >= 0x30000000 && magnitude <= 0x4c000000);
}

// The stream of an order event where the host waited.
#define ORDER_ALL_STREAMS UINT64_MAX

enum awaited {
    AWAITED_ALL, // or it is not known what, as in format 1
    AWAITED_EVENT,
    AWAITED_STREAM,
};

// The module of a frame that lies in none, as a JIT compiler's does.
#define GENERATED_CODE "[generated code]"

// The module of a frame in Julia, wherever its machine code lies.
#define JULIA_CODE "[julia]"

// The file of a frame that stands for the middle of a stack that was too deep to keep.
#define FRAMES_LEFT_OUT "<frames left out>"

// The calls that fail where one of RMM's pools cannot get its first segment.
#define CALL_RMM_POOL "PoolMemoryResource"
#define CALL_RMM_ARENA "ArenaMemoryResource"

// The query that asks a pool for its largest free block.
#define QUERY_LARGEST_BLOCK "cacheInfo"

// How the event changes its pool's segments, in bytes.
int64_t event_segment_change(const struct event *event);

// A failure for want of memory: a pool's, which has no status, or CUDA_ERROR_OUT_OF_MEMORY.
bool event_out_of_memory(const struct event *event);

// A driver call reported a fault on the GPU.
bool event_is_fatal(const struct event *event);
