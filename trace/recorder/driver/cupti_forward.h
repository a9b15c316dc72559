// CUPTI takes one subscriber. A profiler in the program, such as PyTorch's, gets to share ours.
#pragma once

#include <cupti.h>

// Call it once we have subscribed, and again when more of the program has been loaded.
void cupti_forward_start(void *cupti, CUpti_SubscriberHandle subscriber);
void cupti_forward_offer(void);

// Hands a callback on to the profiler, if it has asked for it.
void cupti_forward(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
