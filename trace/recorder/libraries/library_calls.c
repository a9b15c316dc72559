#include "trace/recorder/libraries/library_calls.h"

#include <errno.h>

#include "lib/size.h"
#include "trace/model/libraries.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/cupti.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/facts.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/stacks/origin.h"
#include "trace/recorder/stacks/stacks.h"

// Of the whole process, since a library may starve on a thread of its own.
static atomic_uint starvations;

static _Thread_local struct {
    const struct binding *outermost, *failed;
    const uint64_t *arguments; // tell the outermost call from those inside it
    int64_t cost;
    unsigned starvations_before;
    bool measured, moves_memory;
} running;

static void set_outermost(const struct binding *binding)
{
    running.outermost = binding;
    spool_entry_point = binding ? binding->symbol : NULL;
}

bool library_is_measured(void)
{
    return running.outermost && running.measured;
}

void library_notice_measuring(void)
{
    running.moves_memory = true;
}

static COLD void check(void)
{
    int saved_errno = errno;
    recorder_busy = true;
    if (cupti_is_listening())
        meter_check(gpus_current(), false);
    recorder_busy = false;
    errno = saved_errno;
}

void library_charge(int64_t bytes)
{
    running.cost += bytes;
}

void library_notice_starving(void)
{
    starvations++;
}

static COLD void record(struct spool_event event, const char *text)
{
    int saved_errno = errno;
    if (recorder_start()) {
        const struct binding *binding = running.outermost;
        event.device = gpus_current();
        gpus_announce(event.device);
        event.space = binding->library;
        event.free_bytes = event.record.type == EVENT_LIBRARY_FAILURE ? gpus_free_bytes(event.device) : 0;
        stacks_attach_both(&event, &(struct native_stack){0});
        origin_complete(&event);
        spool_event(&event, binding->symbol, text);
    }
    errno = saved_errno;
}

HOT void library_enter(struct binding *binding, const uint64_t *arguments)
{
    // The stack grows down, so a call from higher up means that the last one ended in an exception.
    if (running.outermost && arguments < running.arguments)
        return;
    set_outermost(NULL);
    running.measured = !binding->quiet || binding->creator;
    running.moves_memory = false;
    if (running.measured)
        check();
    set_outermost(binding);
    running.arguments = arguments;
    running.cost = 0;
    running.starvations_before = starvations;
    if (binding->destroys) {
        uint64_t handle = libraries[binding->library].narrow_handles ? (uint32_t)arguments[0] : arguments[0];
        record((struct spool_event){.record.type = EVENT_FREE, .kind = KIND_HANDLE, .address = handle}, NULL);
    }
}

static COLD void record_handles(const struct library *library, const struct creator *creator,
                                const uint64_t *arguments)
{
    const void *results = (const void *)arguments[creator->result];
    int count = creator->count ? (int)arguments[creator->count] : 1;
    for (int i = 0; results && i < count; i++) {
        uint64_t handle =
            library->narrow_handles ? ((const uint32_t *)results)[i] : ((const uint64_t *)results)[i];
        if (handle || library->narrow_handles)
            record((struct spool_event){.record.type = EVENT_ALLOCATE,
                                        .kind = KIND_HANDLE,
                                        .address = handle,
                                        .size = (uint64_t)MAX(running.cost, 0) / (uint64_t)count},
                   NULL);
    }
}

// Not every entry point returns a status, so a result counts as one only from a creator or after a driver
// failure.
HOT void library_leave(struct binding *binding, const uint64_t *arguments, int status)
{
    if (arguments != running.arguments)
        return;
    const struct library *library = &libraries[binding->library];
    if (running.measured)
        check();
    if (binding->quiet == running.moves_memory)
        binding->quiet = !running.moves_memory;
    bool starved = starvations != running.starvations_before;
    if (status && status != library->pending_status) {
        if (starved || binding->creator) {
            running.failed = binding;
            record((struct spool_event){.record.type = EVENT_LIBRARY_FAILURE, .status = status},
                   library_status_name(library, status));
        }
    } else {
        if (starved || running.failed == binding)
            record((struct spool_event){.record.type = SPOOL_OVERCOME}, NULL);
        if (running.failed == binding)
            running.failed = NULL;
        if (binding->creator) {
            record_handles(library, &library->creators[binding->creator - 1], arguments);
            facts_record_library(library, binding->function);
        }
    }
    set_outermost(NULL);
}
