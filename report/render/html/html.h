#pragma once

#include <stdio.h>

#include "report/report.h"

// One page that needs no other file, under 5 MB whatever the trace's length. It writes nothing where it
// fails.
CHECKED bool render_report_html(FILE *out, struct trace *trace, const struct report *report,
                                struct error *error);
