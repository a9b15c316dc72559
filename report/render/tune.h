#pragma once

#include <stdio.h>

#include "report/advice.h"

void render_tune_text(FILE *out, const struct advice *advice);
void render_tune_json(FILE *out, const struct advice *advice);
