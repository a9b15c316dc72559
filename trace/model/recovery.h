// Decides whether a program recovered from a failed allocation. Catching the error and going on is no
// recovery.
#pragma once

#include "trace/model/catalog.h"

// `next` is the same thread's next successful allocation in the same layer, and `freed_between` says whether
// that thread freed anything since the failure.
bool failure_recovered(const struct catalog *catalog, const struct site *failed, const struct site *next,
                       bool freed_between);

// Whether the failure was overcome for certain. A request's `recovered` alone is not enough: it is also set
// where the program caught the error and came back to the same line.
bool failure_has_fallback(const struct catalog *catalog, const struct event *failure);
