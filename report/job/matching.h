// Tells which of an old run's source lines became which of a new run's, from the two runs alone: edits move
// lines, checkouts lie in different folders, and the sources may be gone.
#pragma once

#include "report/job/job.h"

// For each new line, the index of the old one that it was, or -1. Free the result with free().
ptrdiff_t *lines_match(const struct amount *old, const struct amount *new);
