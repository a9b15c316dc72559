// The Python packages that a process could import, read from the folders that its stacks pass through.
// That costs the process nothing, and works however it ends.
#pragma once

#include "trace/store/writer.h"

// Stores their versions as facts.
void packages_record(struct writer *writer, const struct site *site);
