// Every failure for want of memory on one GPU, with the step that it ended and whether the job went on.
#pragma once

#include "trace/follow/loops.h"
#include "trace/model/failures.h"
#include "trace/model/test_phases.h"

// The events from `start`, and before `end`.
struct event_range {
    int64_t start, end;
};

struct failed_attempt {
    struct event cause;  // the request, or the driver call
    struct event report; // the library's status that it surfaced as; no site where none did
    enum failure_sort sort;
    int64_t previous; // the event of the failure before it, kept or not; or 0
    // From the start of the call or turn that it cut short, until its thread allocated again, if it did.
    struct event_range range;
    uint64_t births, births_before; // on the GPU: until it failed, and until it started
    bool line_passed;               // a later request from the same line succeeded
    struct open_turn *turns;
    enum test_phase test; // how the test that it was in ended, or 0
    // Known after the last event. `step` is the turn of `loop`, which is null where it was in none.
    bool survived; // a later step completed
    const struct loop *loop;
    struct open_turn step;
};

// The failures of one call at one line.
struct failure_group {
    enum failure_sort sort;
    const struct site *site; // of the last
    const char *status_name;
    uint64_t count, largest;
    int64_t last_event;
    bool went_on;
};

struct attempts {
    struct loops *loops;
    struct failed_attempt *kept; // in order: the first few, the last few, and two from in between
    struct failed_attempt *open; // whose threads have not allocated since
    struct failure_group *groups;
    struct event_range *ranges; // of every failed request
    uint64_t counts[FAILURE_SORTS];
    bool faulted;
    int64_t test_start; // of the test that is under way, or 0
    // Known after the last event.
    int64_t survived_until; // the job went on after every failure before this event
    // Those that a verdict is about: the last request and the first call that the job did not get over, or
    // else the last.
    const struct failed_attempt *request, *call;
};

// Its follower must come after that of the loops, and be finished after them.
struct follower attempts_start(struct attempts *attempts, struct loops *loops);
// An event_visitor for the phases of the GPU's process, which that follower does not get.
bool attempts_follow_tests(void *attempts, const struct event *event);
void attempts_finish(struct attempts *attempts);
void attempts_free(struct attempts *attempts);

// The events since the failure before it.
int64_t attempt_lull(const struct failed_attempt *attempt);
// The first that the job did not survive, or null.
const struct failed_attempt *attempts_first_fatal(const struct attempts *attempts);
// Whether requests failed again and again between good steps, up to the end. A search for a size stops.
bool attempts_keep_failing(const struct attempts *attempts);
