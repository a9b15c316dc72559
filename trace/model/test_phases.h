// A test runner's phases are ranges like those of NVTX, told apart by their `status`.
#pragma once

#include "trace/model/event.h"

enum test_phase {
    PHASE_OF_TEST = 1, // or of a fixture that several tests share
    // Only at a test's end.
    PHASE_OF_PASSED_TEST,
    PHASE_OF_FAILED_TEST,
};

static inline bool event_bounds_test(const struct event *event)
{
    return (event->type == EVENT_PHASE_BEGIN || event->type == EVENT_PHASE_END) &&
           event->status >= PHASE_OF_TEST && event->status <= PHASE_OF_FAILED_TEST;
}
