// Decides whether a program recovered from a failed allocation. Catching the error and going on is no
// recovery.
#pragma once

#include "trace/model/catalog.h"

// `next` is the same thread's next successful allocation in the same layer, and `freed_between` says whether
// that thread freed anything since the failure.
bool failure_recovered(const struct catalog *catalog, const struct site *failed, const struct site *next,
                       bool freed_between);
