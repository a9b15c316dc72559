// Hands a call that found no memory to `rescue/`, and measures each try. Only for when that is on.
#pragma once

#include "trace/recorder/driver/call_events.h"

// Before a call that is to be measured.
void second_try_forestall(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data);
// Whether the call has succeeded after all, as its caller is then told.
bool second_try(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data);
