// Finds a CUPTI that works with this program and subscribes to the driver's calls.
#pragma once

#include <cupti.h>
#include <stdbool.h>

// Warns where there is none.
void cupti_start(CUpti_CallbackFunc callback);

int16_t cupti_device_of(CUcontext context);
bool cupti_is_listening(void);

// The GPU memory that CUPTI itself takes in each context.
uint64_t cupti_context_cost(void);
