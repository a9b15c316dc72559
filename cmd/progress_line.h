// The line on standard error that shows a verb at work. It is drawn only on a terminal, and leaves no trace.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    PROGRESS_DELAY_US = 1000000
};

// It appears after the delay.
void progress_line_start(const char *verb, int64_t delay_us);
// Before a result is printed.
void progress_line_stop(void);
// The same, unless the result goes to a file on disk. Null is standard output.
void progress_line_yield_to(const char *path);

// A stage that the verb counts itself, which hides the finer notes of lib/progress.h. `count` is 0 where it
// is not known, and null ends the stage.
void progress_line_stage(const char *stage, size_t done, size_t count);

// Around a message.
void progress_line_hide(void);
void progress_line_show(void);
