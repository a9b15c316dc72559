// Records the requests to RMM's pool and arena resources, whoever makes them and however they are wrapped.
#pragma once

#include <stdint.h>

// `extension` is the file name of the loaded Python module that makes the resources.
void rmm_watch(const char *extension);

// The driver was asked for this stream's id, as RMM's pool does first in each request and free.
void rmm_notice_stream(uint64_t stream);
