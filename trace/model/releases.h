// Which release of a framework a process ran.
#pragma once

#include "trace/model/catalog.h"

// As its installer wrote it, such as "2.16.0+cu130"; null where the trace does not say.
const char *release_text(const struct catalog *catalog, row_id process, enum framework_id framework);

// The same as a number, 216 for that one; or 0.
long release_number(const struct catalog *catalog, row_id process, enum framework_id framework);
