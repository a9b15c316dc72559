// A suite's tests, ranked.
#pragma once

#include "report/job/job.h"
#include "report/render/document.h"
#include "report/render/json.h"

void section_tests(struct document *document, const struct job *job);
void json_tests(cJSON *object, const struct job *job);
