// CUPTI takes one subscriber. A profiler in the program, such as PyTorch's, gets to share ours.
#pragma once

#include <cupti.h>

// Call it once we have subscribed, and again when more of the program has been loaded.
void sharing_start(void *cupti, CUpti_SubscriberHandle subscriber);
void sharing_offer(void);

// Hands a callback on to the profiler, if it has asked for it.
void sharing_forward(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
