#include "trace/recorder/gpus.h"

#include "trace/recorder/spool.h"

struct cuda gpus_driver;
_Thread_local bool recorder_busy;

static _Atomic uint64_t totals[MOST_GPUS];

bool gpus_start(void)
{
    struct error error;
    if (cuda_load(&gpus_driver, &error))
        return true;
    spool_warn(true, "nothing is recorded: %s", error.message);
    return false;
}

int16_t gpus_current(void)
{
    CUdevice device;
    return (int16_t)(gpus_driver.cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : SPOOL_NO_DEVICE);
}

uint64_t gpus_announce(int device)
{
    if (device < 0 || device >= MOST_GPUS)
        return 0;
    size_t total = totals[device];
    char name[128] = "";
    if (total || gpus_driver.cuDeviceTotalMem(&total, device) != CUDA_SUCCESS ||
        gpus_driver.cuDeviceGetName(name, sizeof name - 1, device) != CUDA_SUCCESS)
        return total;
    struct spool_event event = {.record.type = SPOOL_GPU, .device = (int16_t)device, .size = total};
    spool_event(&event, name, cuda_uuid(&gpus_driver, device).text);
    totals[device] = total;
    return total;
}

uint64_t gpus_free_bytes(int device)
{
    size_t free_bytes, total;
    bool known = device >= 0 && device == gpus_current() &&
                 gpus_driver.cuMemGetInfo(&free_bytes, &total) == CUDA_SUCCESS;
    return known ? free_bytes : UNKNOWN_BYTES;
}
