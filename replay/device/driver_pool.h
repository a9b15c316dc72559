// The driver's stream-ordered pool, on a real backend.
#pragma once

#include "replay/device/device.h"

CHECKED bool driver_pool_allocate(struct device *device, uint64_t size, uint64_t *address);
void driver_pool_free(struct device *device, uint64_t address);
// Frees settle here and in a trim, never by themselves.
void driver_pool_settle(struct device *device);
void driver_pool_trim(struct device *device);
