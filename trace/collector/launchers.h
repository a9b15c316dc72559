// Recording under srun, mpirun, docker and their like.
#pragma once

#include "lib/error.h"

// Fills in %h, %p, %r, %j and %%. Where other ranks would get the same name, the rank goes before its
// extension. The caller frees it.
CHECKED bool launcher_trace_path(const char *pattern, char **path, struct error *error);

// Where the command runs its work out of the recorder's reach, how to nest the two. Else null. The caller
// frees it.
char *launcher_advice(char *const *command);
