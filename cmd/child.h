// Runs one command so that it cannot tell that we stand in between: same streams, signals and ending.
#pragma once

#include "lib/error.h"

enum {
    WAIT_FOREVER = -1
};

// Call it before opening any file. It guards us against closed streams and a limit on file sizes, in ways
// that the command does not inherit.
void child_prepare(void);

// `settings` is a null-ended list of NAME=VALUE to add to its environment. Signals sent to us are passed on
// from here on. On failure, *exit_status is what a shell would give.
CHECKED bool child_start(char *const *arguments, char *const *settings, int *exit_status,
                         struct error *error);

// Runs it in place of this process. Where it cannot, returns the exit status that a shell would give.
int child_replace_us(char *const *arguments, struct error *error);

// True once it has ended.
bool child_wait(int milliseconds);

// Whether it has left processes running. Call once it has ended.
bool child_left_others(void);

// As a shell shows it: 128 and the signal's number where a signal ended it.
int child_exit_status(void);

// Where a signal ended it, ends us by the same one. Else returns.
void child_copy_signal(void);
