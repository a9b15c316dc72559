#include "trace/recorder/pools.h"

#include <errno.h>

#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/core/ticks.h"
#include "trace/recorder/driver/access.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/stacks/origin.h"

_Thread_local struct pool_call pool_call;

static COLD void record(struct spool_event *event, const char *text)
{
    int saved_errno = errno;
    if (recorder_start()) {
        if (event->record.type == EVENT_FAILURE)
            event->free_bytes = gpus_free_bytes(event->device);
        gpus_announce(event->device);
        origin_attach_whole(event);
        spool_event(event, NULL, text);
    }
    errno = saved_errno;
}

static struct spool_event event_of(enum event_type type, enum framework_id pool, int16_t device,
                                   uint64_t size)
{
    return (struct spool_event){.record.type = type, .pool = (uint8_t)pool, .device = device, .size = size};
}

HOT APART void pool_record_request(enum event_type type, struct pool_request request)
{
    int saved_errno = errno;
    if (type == EVENT_FAILURE) {
        struct spool_event event = spool_request_event(type, request);
        record(&event, NULL);
    } else if (recorder_start()) {
        gpus_announce(request.device);
        spool_request(type, request,
                      type != EVENT_COMPLETE || access_is_on() ? origin_here() : (struct origin){0},
                      ticks_now());
    }
    errno = saved_errno;
}

void pool_record_limit(enum framework_id pool, int16_t device, uint64_t bytes)
{
    struct spool_event event = event_of(EVENT_LIMIT, pool, device, bytes);
    record(&event, NULL);
}

void pool_record_settings(enum framework_id pool, int16_t device, const char *settings)
{
    struct spool_event event = event_of(EVENT_SETTINGS, pool, device, 0);
    record(&event, settings);
}

void pool_record_sample(enum framework_id pool, int16_t device, uint64_t in_use, uint64_t peak, bool opaque)
{
    struct spool_event event = event_of(EVENT_SAMPLE, pool, device, in_use);
    event.address = peak;
    event.status = !opaque;
    record(&event, NULL);
}
