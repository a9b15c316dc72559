// Passes a signal on to the command, unless the command got it too.
//
// Nothing tells a process whether a signal went to it alone, to its group, or to every process of the job. So
// a small process stands beside the command as a witness. What reaches the witness has reached the command.
#pragma once

#include <sys/types.h>

// Call it with all signals blocked. `arguments` is the command, and the end of our own arguments.
void relay_start(pid_t command, char *const *arguments);

// Call it for each child that is reaped. Once that is the command, the witness is gone and signals are
// ignored.
void relay_note_ending(pid_t pid);
