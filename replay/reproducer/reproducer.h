// One standalone C program that fails as the recording did, for a bug report.
#pragma once

#include <stdio.h>

#include "trace/store/reader.h"

// Where no program can be made, it writes nothing and the error says why.
CHECKED bool reproducer_write(struct trace *trace, FILE *out, struct error *error);
