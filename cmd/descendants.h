// The processes that we have started, and all that those have started in turn.
#pragma once

#include <sys/types.h>

// Call it before starting one. From here on, a process whose parent ends stays beneath us.
void descendants_keep(void);

// An array for the caller to free. Parents come before their children.
pid_t *descendants_list(void);
