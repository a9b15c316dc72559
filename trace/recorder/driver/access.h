// `record --access`: the pointers that each launch, copy and graph uses, and what orders one stream after
// another.
#pragma once

#include <cupti.h>

#include "trace/spool/records.h"

void access_start(void);
bool access_is_on(void);

// Only values near memory that the driver has handed out are taken for pointers.
void access_note_memory(uint64_t address, uint64_t size);

// Work that has been issued and not captured. `work` has its stream, stacks and kernel.
void access_record_work(const CUpti_CallbackData *data, const struct spool_event *work);

// Any other call that has succeeded.
void access_follow(const CUpti_CallbackData *data);
