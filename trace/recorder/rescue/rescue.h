// `record --rescue`: when a driver call finds no memory, frees some and makes the call again. This folder is
// the only code that may change what the job does, and without that option none of it acts.
#pragma once

#include <cupti.h>

#include "trace/recorder/stacks/stacks.h"

extern bool rescue_is_on;

void rescue_start(void);

// The rest are for when it is on.

// A context has been made, or is about to end.
void rescue_notice_context(CUcontext context, bool born);
// After the entry and the exit of every driver call have been recorded.
void rescue_follow(CUpti_CallbackId id, const CUpti_CallbackData *data);

struct starved_call {
    CUpti_CallbackId id;
    const CUpti_CallbackData *data;
    struct spool_event event; // with its stacks, and the pool whose segment it asks for
    struct native_stack stack;
    // Makes the call again, or sees whether it now has room. Null where that is not safe.
    CUresult (*repeat)(const struct starved_call *call);
};

// Whether the call has succeeded after all.
bool rescue(const struct starved_call *call);
