// One process's frames, stacks and parts of labels: from their ids in the spool to rows in the trace.
#pragma once

#include "trace/collector/packages.h"
#include "trace/collector/symbols.h"
#include "trace/spool/records.h"
#include "trace/store/writer.h"

// A module's path and class, an operation's name and role, or a shape.
struct label_part {
    const char *first, *second;
    enum tensor_role role;
    row_id shape;
};

struct names {
    struct writer *writer;
    struct symbols *symbols;
    struct installed_files *installed; // null where frames get no `installed_in`
    struct {
        spool_id key;
        struct frame *value; // more than one where calls were inlined
    } * frames;
    struct {
        spool_id key;
        row_id value;
    } * stacks;
    struct {
        spool_id key;
        const char *value;
    } * kernels;
    struct {
        spool_id key;
        struct label_part value;
    } * parts;
};

// A record_visitor for the log of names.
bool names_define(void *names, const struct spool_record *record);

// 0 for none.
row_id names_stack(struct names *names, spool_id id);

// Whether this frame is known, and is not in the user's own code.
bool names_in_library(struct names *names, spool_id frame);

// Null for none.
const char *names_kernel(struct names *names, spool_id id);

// All zeros for none.
struct label_part names_part(struct names *names, spool_id id);

void names_free(struct names *names);
