#include "trace/recorder/adapters/pytorch/private_pools.h"

#include <errno.h>

#include "trace/model/pytorch_rules.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/rescue/captures.h"
#include "trace/recorder/rescue/rescue.h"

static struct {
    void (*begin_pool)(void *self, int8_t device, struct pool_id pool, void *filter);
    void (*end_pool)(void *self, int8_t device, struct pool_id pool);
    void (*create_pool)(void *self, int8_t device, struct pool_id pool, void *const *allocator);
    void (*set_no_split)(void *self, int8_t device, struct pool_id pool);
} original;

static bool tells_captures_apart;

static struct {
    _Atomic uint64_t open_pool;
    bool may_release; // under the allocator's lock for the device
} devices[MOST_GPUS];

static void record(int8_t device, uint64_t pool, const char *rule)
{
    spool_event(&(struct spool_event){.record.type = EVENT_PRIVATE_POOL,
                                      .device = device,
                                      .pool = FRAMEWORK_PYTORCH,
                                      .private_pool = pool},
                NULL, rule);
}

static void on_begin_pool(void *self, int8_t device, struct pool_id pool, void *filter)
{
    // A flush that is under way must end first, since an open pool has PyTorch release nothing.
    if (rescue_is_on)
        capture_begin();
    original.begin_pool(self, device, pool, filter);
    devices[device].open_pool = pool_number(pool);
}

static void on_end_pool(void *self, int8_t device, struct pool_id pool)
{
    original.end_pool(self, device, pool);
    devices[device].open_pool = 0;
    if (rescue_is_on)
        capture_end();
}

static void on_create_pool(void *self, int8_t device, struct pool_id pool, void *const *allocator)
{
    // The call may empty the shared pointer.
    bool has_allocator = *allocator;
    original.create_pool(self, device, pool, allocator);
    if (has_allocator)
        record(device, pool_number(pool), PYTORCH_POOL_OWN_ALLOCATOR);
}

static void on_set_no_split(void *self, int8_t device, struct pool_id pool)
{
    original.set_no_split(self, device, pool);
    record(device, pool_number(pool), PYTORCH_POOL_NO_SPLIT);
}

#define WRAP(method, wrapper)                                                                                \
    (!layout->method || (original.method = *layout->method, module_patch(layout->method, wrapper)))

bool private_pools_watch(const struct pytorch_layout *layout)
{
    tells_captures_apart = layout->tells_captures_apart;
    return WRAP(create_pool, on_create_pool) && WRAP(set_no_split, on_set_no_split) &&
           ((layout->has_pool_ids && !rescue_is_on) || !layout->begin_pool || !layout->end_pool ||
            (WRAP(begin_pool, on_begin_pool) && WRAP(end_pool, on_end_pool)));
}

uint64_t private_pools_open(int8_t device)
{
    return devices[device].open_pool;
}

static bool is_captured(uint64_t stream)
{
    int saved_errno = errno;
    bool was_busy = recorder_busy;
    recorder_busy = true;
    CUstreamCaptureStatus status;
    bool known = gpus_driver.cuStreamIsCapturing((CUstream)stream, &status) == CUDA_SUCCESS;
    recorder_busy = was_busy;
    errno = saved_errno;
    return !known || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void private_pools_notice_request(int8_t device, uint64_t stream)
{
    bool may_release = tells_captures_apart && !(stream && is_captured(stream));
    if (may_release != devices[device].may_release)
        record(device, 0, may_release ? PYTORCH_POOLS_MAY_RELEASE : PYTORCH_POOLS_MAY_NOT_RELEASE);
    devices[device].may_release = may_release;
}
