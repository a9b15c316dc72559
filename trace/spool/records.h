// The spool: how events travel from a recorded process to the collector. These are its records, and
// spool_files.h has the files that hold them.
#pragma once

#include "trace/model/event.h"
#include "trace/model/frameworks.h"
#include "trace/model/labels.h"
#include "trace/spool/files.h"

#define SPOOL_VARIABLE "GPUMEM_SPOOL"
#define SPOOL_SYNC_VARIABLE "GPUMEM_SYNC"
#define SPOOL_ACCESS_VARIABLE "GPUMEM_ACCESS"
#define SPOOL_RESCUE_VARIABLE "GPUMEM_RESCUE" // the reserve in bytes
#define SPOOL_NO_LABELS_VARIABLE "GPUMEM_NO_LABELS"

enum {
    SPOOL_ALIGNMENT = 8,
    SPOOL_LONGEST_TEXT = 2048,
    SPOOL_DEEPEST_STACK = 512,
    SPOOL_EVENT_TEXTS = 3,
    SPOOL_NO_DEVICE = -1,
};

// Record types beyond enum event_type.
enum spool_type {
    SPOOL_FRAME = 128,
    SPOOL_STACK,
    SPOOL_NAME,        // a kernel's: a frame's record with one string.
    SPOOL_NOTE,        // text; `status` is 1 where events are missing
    SPOOL_GPU,         // call: its name, text: its UUID, size: its memory
    SPOOL_CONTEXT_END, // `context` is gone, and all its memory with it
    SPOOL_RETAIN,      // one more reference to the physical memory at `address`
    SPOOL_ASYNC_POOL,  // the driver's pool at `address` now reserves `size` bytes
    SPOOL_OVERCOME,    // this thread's call or entry point has succeeded after all
    SPOOL_FACT,        // status: its kind, call: its name, text: its value
    // Parts of a label, each a frame's record with two strings.
    SPOOL_MODULE,    // its path and its class
    SPOOL_OPERATION, // its name; `position` is the role of what it makes
    SPOOL_SHAPE,     // the sizes and the type
    SPOOL_MARK,      // a spool_mark
    SPOOL_CLAIM,  // the request at `address` has the role `status`, the name `text` and the parts in `label`
    SPOOL_LESSON, // the same, and those that are made as it was will have that role too
    SPOOL_WALK,   // one begins, for the reason `status`
    SPOOL_HELD,   // the next holder keeps the request at `address`, and shows `size` bytes of it
    SPOOL_HOLDER, // status: its kind, call: its name, text: its scope, address: a frame with its file
    SPOOL_SOURCE, // line `size` of the file `call`, which is on no disk, is `text`
    SPOOL_JULIA_FRAME, // a frame's record with its file and its function
    SPOOL_INLINED,     // a stack's record: the frame `id` stands for all of these, or for none
    SPOOL_BRIEF = 256, // added to the type of a spool_brief
};

enum spool_fact {
    SPOOL_FACT_ENVIRONMENT,
    SPOOL_FACT_DRIVER,
    SPOOL_FACT_LIBRARY,
    SPOOL_FACT_PROCESS,
};

struct spool_record {
    uint32_t size; // of the whole record
    uint32_t type;
};

// Frames and stacks are named by a hash of their content, so the recorder needs no table of them.
typedef uint64_t spool_id;

// Two strings follow: the file and the function, or, where `native`, the module and its build_id.
struct spool_frame {
    struct spool_record record;
    spool_id id;
    uint64_t position; // the line, or the offset in the module
    uint64_t native;
};

struct spool_stack {
    struct spool_record record;
    spool_id id;
    spool_id frames[]; // innermost first, and then a zero
};

// 0 is not known. The highest byte of each id is zero, so that a record can end with one.
struct spool_label {
    spool_id module, operation, shape;
};

// Three strings follow: the call, the event's text, and the library entry point that was running.
struct spool_event {
    struct spool_record record;
    int64_t time_us; // since 1970
    uint64_t address, size, stream;
    union {
        uint64_t private_pool; // in the pool layer
        uint64_t context;      // of a driver allocation
        uint64_t physical;     // behind a mapping
        spool_id kernel;       // of work or an access
    };
    uint64_t free_bytes;
    spool_id stack, native_stack, forward_stack;
    struct spool_label label;
    int32_t thread, status;
    int16_t device;
    uint8_t kind, pool, backward;
    uint8_t space;      // keeps the handles of different libraries apart
    uint8_t in_request; // to a pool that tells of no segments
    uint8_t is_segment; // of such a pool
};

// Nearly every event is a pool's request, free or completion. This is all of one, in half the room. A
// spool_label may follow.
struct spool_brief {
    struct spool_record record;
    int64_t time_us;
    uint64_t address, size, stream;
    spool_id stack, forward_stack;
    int32_t thread;
    int16_t device;
    uint8_t pool : 6, backward : 1, native_stack : 1;
    uint8_t zero; // as every record ends
};

// A request has turned out to have a role. Autograd gives about as many of these as there are requests.
struct spool_mark {
    struct spool_record record;
    uint64_t address;
    uint64_t role;
};
