#pragma once

#include <stdbool.h>

// Whether this glibc has the second version of the LD_AUDIT interface, which shows eager bindings too.
bool glibc_can_audit(void);
