// Chooses the driver calls whose cost the meter is to measure, one at a time on each thread.
#pragma once

#include "trace/recorder/driver/call_events.h"

bool measuring_is_due(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data);
bool measuring_is_on(void);
void measuring_begin(const CUpti_CallbackData *data, const struct spool_event *event);
// What the call cost; 0 where it was not the one being measured.
int64_t measuring_end(const CUpti_CallbackData *data);

// Stacks or code may have been given back, so every kernel is to be measured again.
void measuring_forget_kernels(void);
// A graph with allocation nodes can take memory at any launch.
void measuring_notice_graph_memory(void);
