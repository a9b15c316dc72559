#pragma once

#include <stdio.h>

#include "report/fit_report.h"

void render_fit_text(FILE *out, const struct fit_report *report);
void render_fit_json(FILE *out, const struct fit_report *report);
