#include "trace/recorder/gpus.h"

#include "trace/recorder/core/spool.h"

struct cuda gpus_driver;
_Thread_local bool recorder_busy;

static atomic_bool started;
static _Atomic uint64_t totals[MOST_GPUS];

bool gpus_start(void)
{
    struct error error;
    started = cuda_load(&gpus_driver, &error);
    if (!started)
        spool_warn(true, "nothing is recorded: %s", error.message);
    return started;
}

int16_t gpus_current(void)
{
    CUdevice device;
    return (int16_t)(started && gpus_driver.cuCtxGetDevice(&device) == CUDA_SUCCESS ? device
                                                                                    : SPOOL_NO_DEVICE);
}

int16_t gpus_holding(uint64_t address)
{
    unsigned type = 0;
    int device = SPOOL_NO_DEVICE;
    if (!started ||
        gpus_driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) != CUDA_SUCCESS ||
        type == CU_MEMORYTYPE_HOST ||
        gpus_driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) !=
            CUDA_SUCCESS)
        return SPOOL_NO_DEVICE;
    return (int16_t)device;
}

uint64_t gpus_announce(int device)
{
    if (!started || device < 0 || device >= MOST_GPUS)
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

CUstreamCaptureMode gpus_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    (void)gpus_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void gpus_restore(CUstreamCaptureMode mode)
{
    (void)gpus_driver.cuThreadExchangeStreamCaptureMode(&mode);
}

uint64_t gpus_free_bytes(int device)
{
    if (device < 0 || device != gpus_current())
        return UNKNOWN_BYTES;
    size_t free_bytes, total;
    CUstreamCaptureMode mode = gpus_relax();
    CUresult status = gpus_driver.cuMemGetInfo(&free_bytes, &total);
    gpus_restore(mode);
    return status == CUDA_SUCCESS ? free_bytes : UNKNOWN_BYTES;
}
