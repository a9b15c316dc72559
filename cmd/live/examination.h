// One look at a trace for `record`, in a process of its own, so that neither its time nor a crash in it can
// hold up the collector.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// gpumem's first argument in that process.
#define EXAMINATION_WORD "--examine"

// Its exit status. Any other means that it failed.
enum outcome_of_examination {
    EXAMINED_FINE = 10,
    EXAMINED_GROWTH,
    EXAMINED_UNSETTLED, // a failure that the job may yet get over
    EXAMINED_ERROR,
};

struct examination {
    pid_t pid; // 0 once it has ended
    int answer_file;
    enum outcome_of_examination outcome;
    int64_t cost_us; // of CPU time
    // A growing array of lines: what tells this finding from others, its summary, a fix, and the rest.
    char **lines;
};

// The trace has all events up to `now_us`, by its own clock.
bool examination_start(struct examination *examination, const char *path, int64_t now_us);
// True once it has ended. It never waits.
bool examination_ended(struct examination *examination);
// Ends it if it still runs.
void examination_free(struct examination *examination);

// That process's work. The arguments are the word, the trace and the time.
int examination_run(int count, char **arguments);
