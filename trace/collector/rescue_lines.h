// The lines that tell the job's log of its rescues.
#pragma once

#include "trace/model/catalog.h"

struct rescue_lines {
    char **waiting;
    uint64_t count;
};

void rescue_lines_add(struct rescue_lines *lines, const struct catalog *catalog, const struct event *rescue);
// The oldest that is waiting, to free, or null.
char *rescue_lines_next(struct rescue_lines *lines);
void rescue_lines_free(struct rescue_lines *lines);
