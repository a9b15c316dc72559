#include "trace/recorder/driver/meter.h"

#include <pthread.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/nvml.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/libraries/library_calls.h"
#include "trace/recorder/stacks/stacks.h"

enum {
    CHECK_INTERVAL_US = 100000,
    MOST_POOLS = 64,
};

struct watched_pool {
    CUmemoryPool pool;
    uint64_t reserved;
};

static struct gauge {
    pthread_mutex_t lock;
    CUstreamCaptureMode capture_mode; // of the thread that has the lock
    bool opened;
    struct nvml_device *nvml;
    uint64_t free_bytes, process_bytes; // at the last check; process_bytes is 0 where NVML cannot tell
    _Atomic int64_t checked_us;
    // A change cannot be split among calls that overlap. It is measured when the last of them ends,
    // and goes to one whose cost is not known from its arguments.
    int calls_running;
    struct cause waiting;
    struct watched_pool pools[MOST_POOLS];
    int pool_count;
} gauges[MOST_GPUS];

static struct gauge *lock_gauge(int device)
{
    if (device < 0 || device >= MOST_GPUS)
        return NULL;
    struct gauge *gauge = &gauges[device];
    // Opened first: it loads a library, and the loader's lock must not be taken under ours.
    struct nvml_device *nvml = __atomic_load_n(&gauge->opened, __ATOMIC_ACQUIRE)
                                   ? NULL
                                   : nvml_open(cuda_uuid(&gpus_driver, device).text);
    gpus_announce(device);
    pthread_mutex_lock(&gauge->lock);
    gauge->capture_mode = gpus_relax();
    if (!gauge->opened) {
        gauge->nvml = nvml;
        __atomic_store_n(&gauge->opened, true, __ATOMIC_RELEASE);
    }
    return gauge;
}

static void unlock_gauge(struct gauge *gauge)
{
    gpus_restore(gauge->capture_mode);
    pthread_mutex_unlock(&gauge->lock);
}

static void record_pool(int device, struct watched_pool *watched, uint64_t reserved)
{
    watched->reserved = reserved;
    struct spool_event event = {.record.type = SPOOL_ASYNC_POOL,
                                .device = (int16_t)device,
                                .address = (uintptr_t)watched->pool,
                                .size = reserved};
    spool_event(&event, NULL, NULL);
}

static bool refresh_pool(int device, struct watched_pool *watched)
{
    cuuint64_t reserved;
    bool changed = gpus_driver.cuMemPoolGetAttribute(watched->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                                                     &reserved) == CUDA_SUCCESS &&
                   reserved != watched->reserved;
    if (changed)
        record_pool(device, watched, reserved);
    return changed;
}

static bool refresh_pools(int device, struct gauge *gauge)
{
    bool changed = false;
    for (int i = 0; i < gauge->pool_count; i++)
        changed |= refresh_pool(device, &gauge->pools[i]);
    return changed;
}

static uint64_t process_bytes(const struct gauge *gauge)
{
    struct nvml_usage usage;
    return nvml_usage(gauge->nvml, (unsigned)getpid(), &usage) ? usage.bytes : 0;
}

static void record_check(int device, const struct gauge *gauge, struct cause cause)
{
    struct spool_event event = {.record.type = EVENT_MEASUREMENT,
                                .device = (int16_t)device,
                                .kind = cause.kind,
                                .size = gauge->process_bytes,
                                .free_bytes = gauge->free_bytes};
    if (cause.kind)
        stacks_attach_both(&event, &(struct native_stack){0});
    spool_event(&event, cause.call, cause.kernel);
}

static int64_t check(int device, struct gauge *gauge, struct cause cause)
{
    uint64_t free_before = gauge->free_bytes, process_before = gauge->process_bytes, free_bytes;
    gauge->checked_us = clock_now_us();
    // Where a pool changes size while we look, we look again.
    bool resized = refresh_pools(device, gauge);
    int tries = 3;
    do {
        free_bytes = gpus_free_bytes(device);
        gauge->process_bytes = process_bytes(gauge);
        gauge->free_bytes = free_bytes;
    } while (refresh_pools(device, gauge) && --tries);
    if (free_bytes == UNKNOWN_BYTES && !gauge->process_bytes) {
        gauge->free_bytes = free_before;
        gauge->process_bytes = process_before;
        if (cause.kind == KIND_CONTEXT)
            gauge->waiting = cause;
        return 0;
    }
    bool same = free_bytes == free_before && gauge->process_bytes == process_before;
    if (!same || resized || kind_fills_pools(cause.kind))
        record_check(device, gauge, cause);
    int64_t change = gauge->process_bytes ? (int64_t)(gauge->process_bytes - process_before)
                     : free_before        ? (int64_t)(free_before - free_bytes)
                                          : 0;
    if (cause.kind && cause.kind != KIND_CONTEXT)
        library_charge(change);
    return change;
}

// Takes the cause that is waiting, unless there is a better one.
static struct cause settle(struct gauge *gauge, struct cause cause)
{
    if (gauge->waiting.kind == KIND_CONTEXT ||
        (gauge->waiting.kind && !kind_is_handle(cause.kind) && cause.kind != KIND_STACKS))
        cause = gauge->waiting;
    gauge->waiting = (struct cause){0};
    // Libraries also reach the driver by ways that CUPTI does not show.
    if (!cause.kind && library_is_measured())
        cause.kind = KIND_MODULE;
    return cause;
}

void meter_begin(int device)
{
    struct gauge *gauge = lock_gauge(device);
    if (!gauge)
        return;
    library_notice_measuring();
    if (!gauge->calls_running++)
        check(device, gauge, settle(gauge, (struct cause){0}));
    unlock_gauge(gauge);
}

int64_t meter_end(int device, struct cause cause)
{
    struct gauge *gauge = lock_gauge(device);
    if (!gauge)
        return 0;
    int64_t change = 0;
    cause = settle(gauge, cause);
    // The kernel's name may not outlast the call.
    if (--gauge->calls_running)
        gauge->waiting = (struct cause){.kind = cause.kind, .call = cause.call};
    else
        change = check(device, gauge, cause);
    unlock_gauge(gauge);
    return change;
}

void meter_check(int device, bool only_if_old)
{
    if (device < 0 || device >= MOST_GPUS ||
        (only_if_old && clock_now_us() - gauges[device].checked_us < CHECK_INTERVAL_US))
        return;
    struct gauge *gauge = lock_gauge(device);
    if (gauge && !gauge->calls_running)
        check(device, gauge, settle(gauge, (struct cause){0}));
    if (gauge)
        unlock_gauge(gauge);
}

int64_t meter_new_context(int device)
{
    struct gauge *gauge = lock_gauge(device);
    if (!gauge)
        return 0;
    struct cause cause = {.kind = KIND_CONTEXT};
    int64_t change = check(device, gauge, cause);
    // What the driver adds as it finishes belongs to the context too, and without NVML all of it is still to
    // see.
    gauge->waiting = cause;
    unlock_gauge(gauge);
    return change;
}

void meter_end_context(int device)
{
    struct gauge *gauge = lock_gauge(device);
    if (!gauge)
        return;
    gauge->waiting = (struct cause){.kind = KIND_CONTEXT};
    unlock_gauge(gauge);
}

void meter_watch_pool(int device, CUmemoryPool pool)
{
    struct gauge *gauge = lock_gauge(device);
    if (!gauge)
        return;
    int at = 0;
    while (at < gauge->pool_count && gauge->pools[at].pool != pool)
        at++;
    if (at == gauge->pool_count && at < MOST_POOLS)
        gauge->pools[gauge->pool_count++] = (struct watched_pool){.pool = pool};
    if (at < MOST_POOLS && refresh_pool(device, &gauge->pools[at]) && !gauge->calls_running)
        check(device, gauge, settle(gauge, (struct cause){.kind = KIND_ASYNC}));
    unlock_gauge(gauge);
}

void meter_trim_pools(int device)
{
    struct gauge *gauge = lock_gauge(device);
    for (int i = 0; gauge && i < gauge->pool_count; i++)
        (void)gpus_driver.cuMemPoolTrimTo(gauge->pools[i].pool, 0);
    if (gauge)
        unlock_gauge(gauge);
}

void meter_forget_pool(CUmemoryPool pool)
{
    for (int device = 0; device < MOST_GPUS; device++) {
        struct gauge *gauge =
            __atomic_load_n(&gauges[device].opened, __ATOMIC_ACQUIRE) ? lock_gauge(device) : NULL;
        for (int i = 0; gauge && i < gauge->pool_count; i++) {
            if (gauge->pools[i].pool == pool) {
                record_pool(device, &gauge->pools[i], 0);
                gauge->pools[i] = gauge->pools[--gauge->pool_count];
            }
        }
        if (gauge)
            unlock_gauge(gauge);
    }
}
