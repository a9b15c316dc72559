// Some calls that users paste act on GPU 0 unless they name another.
#pragma once

#include "trace/model/catalog.h"

// Makes each such call in a text on the heap act on this GPU.
void devices_aim(const struct catalog *catalog, row_id gpu, char **text);
