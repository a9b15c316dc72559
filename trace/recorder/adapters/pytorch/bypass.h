// PyTorch can take each tensor straight from the driver, and then tells its tracker nothing.
#pragma once

#include "trace/model/event.h"
#include "trace/recorder/adapters/pytorch/layout.h"

// Whether the environment turns the cache off for good, as this release reads it.
bool bypass_is_forced(const struct pytorch_layout *layout);

// Whether the memory that the allocator now asks of the driver is a tensor's, and no segment. It warns where
// that leaves the pool's figures short.
bool bypass_takes(const struct pytorch_layout *layout, enum kind kind);

// The tracker has told of a segment or a failure.
void bypass_notice_segment(void);
