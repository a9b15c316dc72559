#pragma once

#include <stdio.h>

#include "report/tune_report.h"

void render_tune_text(FILE *out, const struct tune_report *report);
void render_tune_json(FILE *out, const struct tune_report *report);
