// What tuning comes to, for the user. Renderers only lay this out.
#pragma once

#include "replay/tune/run.h"
#include "report/report.h"
#include "trace/follow/greedy_lines.h"
#include "trace/follow/holdings.h"

enum tune_verdict {
    TUNE_CHANGE,  // another setting is better
    TUNE_KEEP,    // the recorded ones are the best
    TUNE_NO_HELP, // nothing fits
};

struct tune_report {
    struct tune tune;
    struct report diagnosis;     // only of a trace with failures
    const struct finding *cause; // its verdict on the tuned GPU, or null
    struct event_range *skipped;
    enum tune_verdict verdict;
    char *summary;
    char *lines;                 // to paste; null unless the verdict is to change
    const char *release_call;    // where that, just before the call that starved, gets past it
    struct greedy_line greedy;   // a line that seems to size its request from free memory
    uint64_t greedy_line_shrink; // by how much that must shrink for the recorded settings to fit
    uint64_t shrink;             // how much less must be live where nothing fits; 0 where that is not known
    char *shrink_lines;          // the setting that this figure needs; null for the recorded one
    row_id neighbour;            // another pool on the GPU that holds that much
    struct held_line *holders;   // the lines that hold most there, as a growing array
    const struct candidate *last_resort; // one that fits there, but was set aside
    char *last_lines;
    char **warnings; // a growing array of sentences
};

// Takes a growing array of one job's traces, which must outlive the report. Free it whether or not this
// succeeds.
CHECKED bool tune_report_build(struct trace **traces, const struct replay_options *options,
                               progress_shower *progress, struct tune_report *report, struct error *error);
void tune_report_free(struct tune_report *report);

// For JSON, and for people.
const char *objection_name(enum objection objection);
const char *objection_text(enum objection objection);
