// Where the driver's memory lies. A stream-ordered pool may hold a GPU's memory, the host's or managed
// memory, and only the call that made it or gave it out says which.
#pragma once

#include <cuda.h>

#include "trace/spool/records.h"

// SPOOL_NO_DEVICE for the host, and for no place in particular.
int16_t place_device(CUmemLocation location);

void places_note_pool(CUmemoryPool pool, CUmemLocation location, CUmemAllocationType type);
void places_forget_pool(CUmemoryPool pool);

// Sets the kind of an allocation from this pool, and its GPU, where they are known.
void places_locate(CUmemoryPool pool, struct spool_event *event);
