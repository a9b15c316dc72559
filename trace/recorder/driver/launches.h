// The latest launches and copies of each stream. A fault on the GPU surfaces in some later, innocent call,
// so the suspects are whatever was issued since the last successful synchronisation.
#pragma once

#include <cupti.h>
#include <stdbool.h>

void launches_start(void);

// These follow every driver call. Under `record --sync` the second waits for the work that the call issued,
// and returns what became of it.
void launches_on_enter(CUpti_CallbackId id, const CUpti_CallbackData *data);
CUresult launches_on_success(CUpti_CallbackId id, const CUpti_CallbackData *data);

// A module was unloaded, so kernels' handles may come to mean others.
void launches_forget_names(void);

// Writes the context's unfinished work to the spool, oldest first.
void launches_record_suspects(CUcontext context, int16_t device);
