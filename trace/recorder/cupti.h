// Finds a CUPTI that works with this program and subscribes to the driver's calls.
#pragma once

#include <cupti.h>

// Warns where there is none.
void cupti_start(CUpti_CallbackFunc callback);
