// The writing end of the spool. Safe on any thread, and after a fork.
#pragma once

#include "lib/error.h"
#include "trace/spool/records.h"

// False where the process is not being recorded.
bool spool_start(void);

// Makes the files now, and not at the first event. False where they cannot be made.
bool spool_open(void);

int32_t spool_thread(void);

// The outermost entry point of a CUDA library that is running on this thread, or null. Events carry it.
extern _Thread_local const char *spool_entry_point;

// Where in the program a request or a launch comes from.
struct origin {
    spool_id stack, native_stack, forward_stack;
    spool_id object; // the module whose call this is in, or was in the forward pass: see python.h
    bool backward;
};

void spool_locate(struct spool_event *event, struct origin origin);

// Stamps the event with this thread and time, unless it is work from the past. The strings may be null.
void spool_event(struct spool_event *event, const char *call, const char *text);

struct pool_request {
    enum framework_id pool;
    int16_t device;
    uint64_t address, size, stream;
    uint64_t private_pool;
    struct spool_label label;
};

struct spool_event spool_request_event(enum event_type type, struct pool_request request);

// Appends a request, or its free or completion, in brief where it can.
void spool_request(enum event_type type, struct pool_request request, struct origin origin, uint64_t tick);

void spool_mark(uint64_t address, enum tensor_role role);

// Tells the user now, and the trace's readers later. A gap means that events will be missing.
void spool_warn(bool gap, const char *format, ...) PRINTF_LIKE(2);

// Whether this frame or stack is in the spool. It may forget one: defining it again is harmless.
bool spool_knows(spool_id id);
void spool_frame(spool_id id, bool native, uint64_t position, const char *file, const char *function);
spool_id spool_name(const char *name);
// Defines a part of a label. Either string may be null.
spool_id spool_label_part(enum spool_type type, uint64_t number, const char *first, const char *second);
spool_id spool_julia_frame(const char *file, int line, const char *function);
void spool_inlined(spool_id id, const spool_id *frames, size_t count);
void spool_stack(spool_id id, const spool_id *frames, size_t depth);

static inline spool_id spool_mix(spool_id hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}
