// A command that is ours to kill, with all that it starts.
#pragma once

#include <sys/types.h>

#include "lib/error.h"

// It gets a session of its own and no input, and writes to the file `output`. `settings` is a null-ended list
// of NAME=VALUE to add to its environment.
CHECKED bool process_tree_start(char *const *arguments, char *const *settings, int output, pid_t *pid,
                                struct error *error);

// True once the command itself has ended, with its status as a shell shows it.
bool process_tree_ended(pid_t pid, int *exit_status);

// Kills every process that we have started, with a signal that no handler sees, and waits until they are
// gone.
void process_tree_kill(void);
