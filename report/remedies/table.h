// Finds the remedies for a pool, so that no caller names a framework.
#pragma once

#include "report/remedies/remedies.h"

// Never null: a framework that this release does not know lacks everything.
const struct remedies *remedies_of(enum framework_id framework);

// The framework that asked the driver's stream-ordered pool for memory here, as PyTorch does under
// backend:cudaMallocAsync. FRAMEWORK_NONE at any other site.
enum framework_id remedies_client(const struct catalog *catalog, const struct site *site);

// The call that releases the idle memory of the process's pool of that framework, or null.
const char *remedies_release(const struct catalog *catalog, row_id process, enum framework_id framework,
                             bool python);

// Null where the framework cannot use that strategy.
const struct way *remedies_way(const struct remedies *remedies, const char *strategy);

// Whether the site is the call that makes some framework's pool; if so, gives that a size.
bool remedies_size_first(const struct site *site, uint64_t size, struct sizing *sizing);

// The lines that apply one of tune's candidates, for the caller to free. Null where there is nothing to
// change, or no way to.
char *remedies_lines(const struct workload *workload, const struct candidate *candidate, uint64_t capacity);

// The way's fixed line, in the language of the pool's process. Null where it has none.
const char *remedies_way_line(const struct way *way, const struct catalog *catalog, row_id pool);
