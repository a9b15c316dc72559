// What the usual remedies for a full step would save.
#pragma once

#include "report/findings/findings.h"

// Adds the figure to each of the finding's fixes for which it is known, and offers a chunked loss where that
// is large.
void say_savings(const struct finding_context *context, const struct part_total parts[PART_COUNT],
                 struct finding *finding);
