// The Python packages that a process could import, read from the folders that its stacks pass through.
// That costs the process nothing, and works however it ends.
#pragma once

#include "trace/store/writer.h"

// Stores their versions as facts.
void packages_record(struct writer *writer, const struct site *site);

// Which files an installer put where they are, going by the lists that it leaves beside them.
// Start with a zeroed one.
struct installed_files {
    struct path_length {
        char *key;
        size_t value;
    } * folders, *files; // the folders that were read, and for each file the length of its folder
};

// Sets the frame's `installed_in`.
void installed_files_mark(struct installed_files *installed, struct catalog *catalog, struct frame *frame);
void installed_files_free(struct installed_files *installed);
