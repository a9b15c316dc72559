// The driver layer: turns CUPTI's callbacks into events.
#pragma once

#include <cupti.h>

void driver_on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
