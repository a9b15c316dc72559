// Stores the text of the user's blamed lines, so that a trace can be read without the files.
#pragma once

#include "trace/model/catalog.h"

struct blamed_lines {
    row_id next_site; // those before it have been looked at
    struct source_file {
        const char *key; // the catalog's copy of its name
        char **value;    // its blanked lines by number, any of them null
    } * files;
    struct {
        row_id key;
        char value;
    } * stored;
};

// A line of a file that is on no disk, as a notebook's cell. It is blanked already.
void blamed_lines_offer(struct blamed_lines *lines, struct catalog *catalog, const char *file,
                        uint64_t number, const char *text);

// Adds to the catalog the lines that its new sites blame.
void blamed_lines_store(struct blamed_lines *lines, struct catalog *catalog);

void blamed_lines_free(struct blamed_lines *lines);
