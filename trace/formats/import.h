// Makes a trace from another tool's file. The format is known by its content.
#pragma once

#include "lib/input.h"
#include "trace/store/reader.h"
#include "trace/store/writer.h"

struct importer {
    const char *name;  // stored as the trace's source
    const char *files; // in messages
    bool (*recognises)(const uint8_t *start, size_t size);
    // Null for a trace, which needs no import.
    bool (*import)(struct input *input, struct writer *writer, struct error *error);
};

extern const struct importer snapshot_importer, snapshot_page_importer, profiler_importer, rmm_importer;

// Whether this JSON is of a kind that is imported, or refused by its name.
bool import_knows_json(const uint8_t *start, size_t size);

// Takes nothing from the input. Where no importer reads it, the error says what it is or what would be read.
CHECKED bool import_choose(struct input *input, const char *path, const struct importer **chosen,
                           struct error *error);

// On success the trace is in place, and the caller closes the writer. On failure nothing has been written.
CHECKED bool import_file(const char *path, const char *trace_path, struct writer **writer,
                         struct error *error);
// The same from a file that is open already.
CHECKED bool import_input(const struct importer *importer, struct input *input, const char *path,
                          const char *trace_path, struct writer **writer, struct error *error);

// Opens a trace or any file that can be imported, plain or packed, and leaves nothing behind. Closes the
// input.
CHECKED bool import_open(struct input *input, const char *path, struct trace **trace, struct error *error);
