// What each test of a suite takes, and what it leaves behind. A test answers only for the requests that were
// made while it ran, so one that leaks does not make the later ones look large.
#pragma once

#include "trace/follow/follower.h"

struct test_use {
    const char *name;
    uint64_t peak;
    uint64_t left;    // live when it ended
    uint64_t kept;    // of that, still live when the process's last test ended
    const char *line; // that made the most of what it left
};

struct suite {
    bool has_tests; // learnt in an earlier pass
    struct test_run {
        struct test_use use;
        uint64_t live;
        const struct site *site; // of that line
    } * runs;                    // in the order of their starts
    struct suite_search *search;
};

// The follower is empty where there are no tests.
struct follower suite_start(struct suite *suite, const struct catalog *catalog);
// After the last event.
void suite_finish(struct suite *suite);
void suite_free(struct suite *suite);
