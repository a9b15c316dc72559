// What each of PyTorch's requests is.
#pragma once

#include "trace/recorder/core/spool.h"

// False with --no-labels.
bool labels_start(void);

// For the request that this thread is making, under the allocator's lock. `address` is 0 where it has failed.
struct spool_label label_of_request(const struct origin *origin, uint64_t address, uint64_t size);
void labels_notice_free(uint64_t address, uint64_t size);
