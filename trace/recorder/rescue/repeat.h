// Makes a failed driver call again, with the same parameters.
#pragma once

#include <cupti.h>
#include <stdbool.h>

void repeat_start(void *driver);

bool repeat_is_safe(CUpti_CallbackId id);
CUresult repeat_call(CUpti_CallbackId id, const void *parameters);
