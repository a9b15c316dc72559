// One process image's folder in the spool, and how far it has been read.
#pragma once

#include "trace/collector/log.h"
#include "trace/collector/translate.h"

// The spool that all sources are read from, and the trace that they go to.
struct collection {
    const char *spool_path;
    struct writer *writer;
    struct symbols *symbols;
    struct installed_files *installed;
    struct blamed_lines *lines;
    struct rescue_lines *rescues;
    struct process_identity own;
    bool resumed; // the spool is only read
};

struct source {
    const char *name; // one of the catalog's texts
    char *folder;
    struct spool_header *header;
    struct log logs[LOG_COUNT];
    struct translator translator;
    bool unlabelled; // see SPOOL_UNLABELLED_MAGIC
    uint8_t damaged, trouble_noted;
    uint8_t ended; // the process is gone and all its events have been read
};

// Adds its process to the trace. False until that has written its header.
bool source_adopt(struct source *source, const struct collection *collection, const char *name);

// Saves the source, or loads it and opens it again.
void source_keep(struct source *source, const struct collection *collection, struct resume_state *resume);

// How far its events reach now.
uint64_t source_end(const struct source *source);

// Reads at most a chunk of events, and none past `end`. Damage ends the source, with a note, and is no
// failure.
CHECKED bool source_read(struct source *source, uint64_t end, struct error *error);

bool source_has_gone(const struct source *source, const struct collection *collection);

// The words for the errno that stopped a process's recording.
const char *source_trouble_text(int trouble);

void source_free(struct source *source);
