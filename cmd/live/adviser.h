// Puts verdicts and warnings into the job's log. It has the trace examined only when the collector's pulse
// gives cause, and then so seldom that it takes a small share of one core.
#pragma once

#include "cmd/live/examination.h"
#include "trace/collector/collector.h"

// Zeroed but for its first two fields. With no path it does nothing.
struct adviser {
    const char *path;
    struct collector *collector;
    struct examination running;
    struct glance *told; // with the last verdict, if that still stands
    int verdicts;
    bool warned;
    int64_t caught_up_us; // when the collector last had all events
    int64_t ended_us;     // of the last examination
    // Failures: how many there are, were at the start of the examination, and have been judged.
    uint64_t failures, examined_failures, judged_failures;
    int64_t failed_us; // the first that has not been
    // Growth: the floor of the last window, and the lowest since the last examination.
    int64_t window_us, floor, lowest;
    bool rose;
    int64_t last_event, moved_us;
};

// After each good poll of the collector. It never waits.
void adviser_poll(struct adviser *adviser, bool idle);
// Once the trace is finished. It waits a few seconds at most.
void adviser_conclude(struct adviser *adviser);
void adviser_free(struct adviser *adviser);
