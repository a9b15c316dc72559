// How a job stands now, in plain data with no pointers, so that one process can hand it to another.
#pragma once

#include "report/report.h"

enum {
    GLANCE_MOMENTS = 480,
    GLANCE_PARTS = 12,
    GLANCE_GROWTHS = 5,
    GLANCE_FINDINGS = 4,
    GLANCE_FIXES = 3,
    GLANCE_SENTENCE = 900,
};

// The largest first.
struct glance_parts {
    int count;
    struct glance_part {
        char name[48];
        uint64_t bytes;
    } all[GLANCE_PARTS];
};

struct glance_growth {
    uint64_t bytes;
    char text[GLANCE_SENTENCE]; // its line, its pace and the time left
};

struct glance_finding {
    enum severity severity;
    char kind[32];
    row_id line;
    bool foresees;                             // a warning of growth, with the time left
    char summary[GLANCE_SENTENCE];             // with the phase of an error
    char fixes[GLANCE_FIXES][GLANCE_SENTENCE]; // empty where there are no more
};

struct gpu_glance {
    char name[48]; // as much as tells it from the trace's others
    int rank;
    char moment[16]; // that the figures are from: "failure" or "peak", and empty for now
    uint64_t total, process, others, limit; // each 0 where there is none, or it is not known
    struct level level;
    struct glance_parts owners, roles;
    // The pools' highs in equal stretches of time.
    int64_t from_us, to_us;
    struct level timeline[GLANCE_MOMENTS];
    int growth_count, finding_count;
    struct glance_growth growths[GLANCE_GROWTHS];
    struct glance_finding findings[GLANCE_FINDINGS]; // the gravest first, and no notes
    bool unsettled;                                  // it has a failure that the job may yet get over
};

struct glance {
    struct error error; // with no fault where the trace was read
    char command[256];
    bool finished, complete;
    int exit_status;
    int64_t now_us; // by the trace's clock
    int gpu_count, first_gpu;
    struct gpu_glance gpus[];
};

// Free it with free(). The trace has all events up to `now_us`, by its own clock.
struct glance *glance_take(struct trace *trace, const struct report *report, int64_t now_us);
size_t glance_size(const struct glance *glance);

// The error to tell first, else a warning of growth, else null. `gpu` gets whose it is.
const struct glance_finding *glance_news(const struct glance *glance, const struct gpu_glance **gpu);
bool glance_is_unsettled(const struct glance *glance);
