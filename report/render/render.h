#pragma once

#include <stdio.h>

#include "replay/replay.h"
#include "report/report.h"

void render_report_text(FILE *out, const struct report *report);
void render_report_json(FILE *out, const struct report *report);

void render_replay_text(FILE *out, const struct catalog *catalog, const struct replay *replay);
void render_replay_json(FILE *out, const struct catalog *catalog, const struct replay *replay);
