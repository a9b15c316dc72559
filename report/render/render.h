#pragma once

#include <stdio.h>

#include "replay/replay.h"
#include "report/job/diff.h"
#include "report/report.h"

// Both list what was held at the peak by an aspect that splits requests.
void render_report_text(FILE *out, const struct report *report, enum aspect by);
void render_report_markdown(FILE *out, const struct report *report, enum aspect by);
CHECKED bool render_report_junit(FILE *out, const struct report *report, struct error *error);
// Only a verbose one has what differs between runs and machines.
void render_report_json(FILE *out, const struct report *report, bool verbose);
void render_checks_text(FILE *out, const struct job *job);

void render_diff_text(FILE *out, const struct diff *diff, bool markdown);
void render_diff_json(FILE *out, const struct diff *diff);

void render_replay_text(FILE *out, const struct catalog *catalog, const struct replay *replay);
void render_replay_json(FILE *out, const struct catalog *catalog, const struct replay *replay);
