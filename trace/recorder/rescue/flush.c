// A flush runs on a thread of its own, while the starved one waits. That one may hold any lock, so what would
// have been a deadlock is a wait that runs out.
#include "trace/recorder/rescue/flush.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "lib/array.h"
#include "lib/clock.h"
#include "trace/recorder/core/gil.h"
#include "trace/recorder/core/threads.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/rescue/captures.h"
#include "trace/recorder/rescue/shield.h"

#define LEAST_RELEASE_PATIENCE_US 5000000

static CUresult (*synchronize)(void), (*trim_graphs)(CUdevice device);
static bool has_python;
static _Atomic(CUcontext) contexts[MOST_GPUS];

static struct {
    void (*_Atomic release_idle)(void);
    bool needs_gil;
    atomic_int releases; // under way
} pools[FRAMEWORK_COUNT];

struct flush {
    enum framework_id pool;
    CUcontext context;
    _Atomic enum flush_stage {
        PREPARING,
        ABANDONED,
        RELEASING,
        DONE,
    } stage;
    atomic_bool left; // the second of the two threads to leave frees it
};

static void trim_driver(void)
{
    int16_t device = gpus_current();
    recorder_busy = true;
    meter_trim_pools(device);
    meter_begin(device);
    if (trim_graphs)
        (void)trim_graphs(device);
    meter_end(device, (struct cause){.kind = KIND_GRAPH_EXEC, .call = "cuDeviceGraphMemTrim"});
    recorder_busy = false;
}

void flush_start(void *driver)
{
    synchronize = dlsym(driver, "cuCtxSynchronize");
    trim_graphs = dlsym(driver, "cuDeviceGraphMemTrim");
    has_python = gil_find();
    flush_offer(FRAMEWORK_DRIVER, trim_driver);
}

void flush_offer(enum framework_id pool, void (*release_idle)(void))
{
    pools[pool].release_idle = release_idle;
}

// For a function in Python. Null takes the offer back.
EXPORTED void gpumem_offer_flush(int pool, void (*release_idle)(void))
{
    pools[pool].needs_gil = true;
    flush_offer(pool, gil_find() ? release_idle : NULL);
}

bool flush_is_offered(enum framework_id pool)
{
    return pools[pool].release_idle;
}

void flush_notice_context(CUcontext context, bool born)
{
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        if (atomic_compare_exchange_strong(&contexts[i], &(CUcontext){born ? NULL : context},
                                           born ? context : NULL))
            return;
}

// A free waits for the GPU with locks held, which would hang a collective that is half launched. This wait
// holds none.
static void await_gpus(const struct flush *flush)
{
    recorder_busy = true;
    for (size_t i = 0; synchronize && i < COUNT_OF(contexts); i++) {
        CUcontext context = contexts[i];
        if (context && gpus_driver.cuCtxSetCurrent(context) == CUDA_SUCCESS && flush->stage == PREPARING)
            (void)synchronize();
    }
    (void)gpus_driver.cuCtxSetCurrent(flush->context);
    recorder_busy = false;
}

// Whichever thread moves a flush on from PREPARING lets captures begin again.
static bool moves_on(struct flush *flush, enum flush_stage stage)
{
    return atomic_compare_exchange_strong(&flush->stage, &(enum flush_stage){PREPARING}, stage);
}

static void leave(struct flush *flush)
{
    if (atomic_exchange(&flush->left, true))
        free(flush);
}

static void *run(void *argument)
{
    struct flush *flush = argument;
    await_gpus(flush);
    bool needs_gil = pools[flush->pool].needs_gil && flush->stage == PREPARING;
    int gil = needs_gil ? gil_enter() : 0;
    bool releases = moves_on(flush, RELEASING);
    void (*release_idle)(void) = pools[flush->pool].release_idle;
    if (releases && release_idle) {
        pools[flush->pool].releases++;
        shield_call(release_idle);
        pools[flush->pool].releases--;
    }
    if (needs_gil)
        gil_leave(gil);
    if (releases) {
        flush_end();
        flush->stage = DONE;
    }
    leave(flush);
    return NULL;
}

static void await_change(const struct flush *flush, enum flush_stage stage, int64_t patience_us)
{
    for (int64_t since_us = clock_now_us(); flush->stage == stage && thread_nap(since_us, patience_us);)
        ;
}

// Giving back a whole GPU in small pages takes seconds, so the wait lasts as long as memory keeps coming.
static void await_release(const struct flush *flush, int64_t patience_us)
{
    uint64_t before, free_bytes = gpus_free_bytes(gpus_current());
    do {
        before = free_bytes;
        await_change(flush, RELEASING, patience_us);
    } while (flush->stage == RELEASING && (free_bytes = gpus_free_bytes(gpus_current())) > before);
}

static bool runs_in_time(enum framework_id pool, CUcontext context, int64_t patience_us)
{
    struct flush *flush = malloc(sizeof *flush);
    if (flush)
        *flush = (struct flush){pool, context};
    if (!flush || !thread_start(run, flush)) {
        free(flush);
        flush_end();
        return false;
    }
    await_change(flush, PREPARING, patience_us);
    if (moves_on(flush, ABANDONED))
        flush_end();
    await_release(flush, MAX(patience_us, LEAST_RELEASE_PATIENCE_US));
    bool done = flush->stage == DONE;
    leave(flush);
    // The pool may have looked empty only because another flush had its blocks in hand.
    for (int64_t since_us = clock_now_us();
         done && pools[pool].releases && thread_nap(since_us, patience_us);)
        ;
    return done; // NOLINT(clang-analyzer-unix.Malloc): else the other thread frees it
}

enum rescue_outcome flush_pool(enum framework_id pool, CUcontext context, int64_t patience_us)
{
    // Letting go of the GIL here could hand it to a thread that then waits for a lock of this one's.
    bool holds_gil = has_python && gil_is_held();
    if (holds_gil && pools[pool].needs_gil)
        return UNRESCUED_GIL;
    // Python's captures cannot end without it.
    if (!flush_begin(holds_gil ? 0 : patience_us))
        return UNRESCUED_CAPTURE;
    return runs_in_time(pool, context, patience_us) ? RESCUED_BY_POOL : UNRESCUED_BUSY;
}
