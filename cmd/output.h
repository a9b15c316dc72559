// A file that appears whole or not at all. A pipe or a device is written to directly.
#pragma once

#include <stdio.h>

#include "lib/error.h"

struct output {
    FILE *file;
    const char *path;
    char *target, *draft;
};

CHECKED bool output_open(struct output *output, const char *path, struct error *error);
CHECKED bool output_finish(struct output *output, struct error *error);
// Closes it, and leaves what was at the path before.
void output_abandon(struct output *output);
