#include "replay/device/driver_pool.h"

bool driver_pool_allocate(struct device *device, uint64_t size, uint64_t *address)
{
    uint64_t reserved = 0;
    // What does not fit beside the pool may yet fit inside it.
    if (device_fits(device, size) ? !BACKEND_TAKE(device, size, pool_allocate, size, address, &reserved)
                                  : !BACKEND(device, pool_allocate, size, address, &reserved))
        return false;
    if (device_resize(device, reserved))
        return true;
    // The driver decides how far its pool grows, so we can only undo what is too much.
    driver_pool_free(device, *address);
    driver_pool_trim(device);
    return false;
}

void driver_pool_free(struct device *device, uint64_t address)
{
    (void)BACKEND(device, pool_free, address);
}

void driver_pool_settle(struct device *device)
{
    if (!device->broken)
        device_outcome(device, device->backend->pool_settle(device->backend, &device->error));
}

void driver_pool_trim(struct device *device)
{
    uint64_t reserved;
    if (BACKEND(device, pool_trim, &reserved))
        device_resize(device, reserved);
}
