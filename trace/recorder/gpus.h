// What the recorder asks the driver on its own account.
#pragma once

#include "lib/cuda.h"
#include "trace/spool/records.h"

enum {
    MOST_GPUS = 128
};

extern struct cuda gpus_driver;

// Set while the recorder is at work on this thread, so that its own driver calls are not recorded.
extern _Thread_local bool recorder_busy;

bool gpus_start(void);

// The current context's GPU, or SPOOL_NO_DEVICE.
int16_t gpus_current(void);

// The GPU that has the memory at this address; SPOOL_NO_DEVICE for the host's.
int16_t gpus_holding(uint64_t address);

// Describes the GPU in the spool, the first time, and gives its memory; 0 where that is unknown.
uint64_t gpus_announce(int device);

// Put these around our own calls: one that the driver thinks unsafe would break a graph's capture.
CUstreamCaptureMode gpus_relax(void);
void gpus_restore(CUstreamCaptureMode mode);

// UNKNOWN_BYTES unless the current context is on this GPU.
uint64_t gpus_free_bytes(int device);
