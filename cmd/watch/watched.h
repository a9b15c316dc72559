// The traces that `watch` follows. They are examined one at a time, with rests that keep it to a small share
// of one core.
#pragma once

#include <sys/stat.h>

#include "cmd/live/examination.h"
#include "lib/size.h"

struct watched_trace {
    char *path;
    struct glance *glance;      // the last that succeeded, or null
    struct error trouble;       // of the last look; with no fault where that succeeded
    int failures;               // in a row
    int64_t asked_us, known_us; // when the last look began, and the last that succeeded
    struct stat file;           // as it was then
};

// One process's use of one GPU, or with no `gpu` a trace that has none to show.
struct watched_row {
    const struct watched_trace *trace;
    const struct gpu_glance *gpu;
    char name[160];
};

struct watched {
    struct watched_trace *traces;
    struct watched_row *rows;
    int64_t interval_us, started_us, rested_us, searched_us;
    bool saw_spool; // as the last look began
    bool searches;
    struct examination examination;
    size_t turn;
};

// With no paths: trace.db, or else each trace.*.db, also those that appear later.
void watched_start(struct watched *watched, char *const *paths, int64_t interval_us);
void watched_free(struct watched *watched);

// Never waits. True where the rows have changed.
bool watched_poll(struct watched *watched);
// How long to wait before the next poll.
int watched_pause_ms(const struct watched *watched);

// How many traces have been read once, or given up.
size_t watched_examined(const struct watched *watched);
// Each has, and none is still being recorded.
bool watched_all_ended(const struct watched *watched);

// "running", or "ended with status 1"
struct line_text watched_state(const struct watched_trace *trace);
// "2:05"
struct short_text clock_text(int64_t time_us);
