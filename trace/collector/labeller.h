// One process's labels and holders: from what its recorder and its walks say, to rows in the trace.
#pragma once

#include "trace/collector/names.h"

struct labeller {
    // The role of requests that are made as one was whose role a walk found.
    struct {
        struct lesson {
            row_id stack, label; // that has no role
        } key;
        int64_t value;
    } * lessons;
    row_id walk;
    // Of the holder that is being told of.
    struct held_tensor {
        row_id pool, site, label, shape;
        uint64_t bytes, shown_bytes;
    } * held;
};

// The row of a request's label at its birth. 0 where it has none.
row_id labeller_label(struct labeller *labeller, struct names *names, row_id site, struct spool_label label);

// These are false where the record makes no sense.
bool labeller_mark(struct names *names, row_id process, const struct spool_mark *mark);
// For a claim, a lesson, a walk, a held tensor or a holder.
bool labeller_follow(struct labeller *labeller, struct names *names, row_id process,
                     const struct spool_event *event, const char *call, const char *text);

void labeller_keep(struct labeller *labeller, struct resume_state *resume);
void labeller_free(struct labeller *labeller);
