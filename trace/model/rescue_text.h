// An EVENT_RESCUE in words.
#pragma once

#include "trace/model/lines.h"
#include "trace/model/rescues.h"

// Whether the call succeeded.
bool event_is_rescue(const struct event *event);

// By the name that a trace stores.
bool call_is_repeatable(const char *call);

// "cublasCreate at job.py:7, which found no room for 64 MiB"
struct line_text rescue_subject(const struct catalog *catalog, const struct event *event);
// "PyTorch's pool released 78 GiB of idle memory", or why nothing did.
struct line_text rescue_means(const struct event *event);
