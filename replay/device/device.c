#include "replay/device/device.h"

#include <stdarg.h>
#include <stdio.h>

// A real driver keeps page tables and cannot hand out its last pages. This much more free memory keeps it
// from refusing before our accounts do.
#define SLACK (64 * MIB)

void device_init(struct device *device, struct backend *backend, enum placement placement, uint64_t capacity)
{
    *device = (struct device){.services = device_services,
                              .backend = backend,
                              .placement = placement,
                              .capacity = capacity,
                              .limit = SIZE_UNLIMITED,
                              .seed = 1};
    device_set_outside(device, 0);
}

void device_destroy(struct device *device)
{
    ranges_clear(&device->held);
    ranges_clear(&device->reservations);
    ranges_clear(&device->granted);
}

bool device_outcome(struct device *device, bool succeeded)
{
    device->broken |= !succeeded && device->error.fault;
    return succeeded;
}

bool device_blame(struct device *device, const char *format, ...)
{
    if (device->broken)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(device->error.message, sizeof device->error.message, format, arguments);
    va_end(arguments);
    device->error.fault = FAULT_INPUT;
    device->broken = true;
    return false;
}

uint64_t device_free_bytes(const struct device *device)
{
    return sub_saturating(device->capacity + device->spillable,
                          device->outside + device->reserved + device->padding);
}

void device_leave_free(struct device *device, uint64_t bytes)
{
    (void)BACKEND(device, leave_free, bytes, &device->backend_has_capacity);
}

void device_set_outside(struct device *device, uint64_t bytes)
{
    device->outside = bytes;
    device_leave_free(device, device_free_bytes(device) + SLACK);
    // Lacking only the slack is no lack.
    if (!device->backend_has_capacity)
        device_leave_free(device, device_free_bytes(device));
}

bool device_fits(const struct device *device, uint64_t size)
{
    return !device->broken && driver_footprint(size) <= device_free_bytes(device);
}

bool device_try_outside(struct device *device, uint64_t size)
{
    uint64_t address;
    return BACKEND(device, allocate, size, &address) && BACKEND(device, free, address);
}

bool device_make_room(struct device *device)
{
    device_set_outside(device, device->outside);
    return !device->broken;
}

bool device_refused(struct device *device, uint64_t size)
{
    struct gpu_usage usage;
    if (device->backend_has_capacity || !BACKEND(device, usage, &usage))
        return false;
    device->broken = true;
    bool pluggable = device->external && device->strict;
    char others[80] = "";
    if (usage.others)
        snprintf(others, sizeof others, ", with %s held by other processes", size_text(usage.others).text);
    return FAIL_MACHINE(
        &device->error,
        "the real GPU ran out of memory at %s%s, before the capacity of the replay did: free it%s",
        size_text(device->reserved + size).text, others, pluggable ? "" : ", or use --device=sim");
}

uint64_t device_real_address(struct device *device, uint64_t address)
{
    const struct range *range = device->backend->real ? ranges_find(&device->held, address, 1) : NULL;
    return range ? range->real + (address - range->address) : address;
}

bool device_touch(struct device *device, uint64_t address, uint64_t real)
{
    if (!device->backend->real)
        return ranges_find(&device->held, round_down(address, GPUMEM_PAGE), GPUMEM_PAGE);
    return BACKEND(device, touch, real, &device->fault) && !device->fault;
}

bool device_resize(struct device *device, uint64_t reserved)
{
    uint64_t growth = sub_saturating(reserved, device->reserved);
    if (growth && (reserved > device->limit || !device_pool_fits(device, growth)))
        return false;
    device->takes += reserved > device->reserved;
    device->returns += reserved < device->reserved;
    device->driver_calls += reserved != device->reserved;
    device->reserved = reserved;
    device->peak_reserved = MAX(device->peak_reserved, reserved);
    return true;
}
