// What `watch` prints where there is no screen, and leaves behind where there was one.
#pragma once

#include "cmd/watch/watched.h"

struct watch_lines {
    struct {
        char *key;
        bool value;
    } * told; // the findings that have been printed
};

// One line for each row.
void watch_lines_print_rows(const struct watched *watched);
// Each finding once.
void watch_lines_print_findings(struct watch_lines *lines, const struct watched *watched);
void watch_lines_free(struct watch_lines *lines);
