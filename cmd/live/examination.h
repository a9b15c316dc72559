// One look at a running job's trace, in a process of its own. So neither its time nor a crash in it holds up
// the collector or the screen, and its memory and its locks go when it ends.
#pragma once

#include <sys/types.h>

#include "report/live/glance.h"

// gpumem's first argument in that process.
#define EXAMINATION_WORD "--examine"

enum {
    // The collector has committed what it took so long ago.
    COMMITTED_US = 600000
};

enum examination_aim {
    FOR_VERDICT, // as a report would give it
    FOR_PRESENT, // the figures are the latest, unless the job has failed or ended
};

struct examination {
    pid_t pid; // 0 where none is going on
    int answer_file;
    int64_t started_us;
    int64_t cost_us; // the CPU time of the last one
};

// The trace has all events up to `known_us`, which counts from 1970.
CHECKED bool examination_start(struct examination *examination, const char *path, enum examination_aim aim,
                               int64_t known_us, struct error *error);
// Null while it goes on: it never waits. Free the answer with free().
struct glance *examination_answer(struct examination *examination);
void examination_cancel(struct examination *examination);

// That process's work. The arguments start with the word.
int examination_run(int count, char **arguments);
