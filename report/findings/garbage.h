// Julia's arrays that were dropped, and waited for its garbage collector.
#pragma once

#include "report/findings/findings.h"

void garbage_explain(struct finding_context *context);
