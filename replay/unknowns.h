// What the model of a pool does not know of a recorded job: a newer release of its framework, or a setting.
#pragma once

#include "trace/store/reader.h"

// Adds a sentence for each to a growing array, for the caller to free. A pool of 0 is all of them.
CHECKED bool unknowns_find(struct trace *trace, row_id pool, char ***sentences, struct error *error);
void unknowns_free(char ***sentences);
