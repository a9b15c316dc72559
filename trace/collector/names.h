// One process's frames and stacks: from their ids in the spool to rows in the trace.
#pragma once

#include "trace/collector/packages.h"
#include "trace/collector/symbols.h"
#include "trace/spool/records.h"
#include "trace/store/writer.h"

struct names {
    struct writer *writer;
    struct symbols *symbols;
    struct installed_files *installed;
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
};

// A record_visitor for the log of names.
bool names_define(void *names, const struct spool_record *record);

// 0 for none.
row_id names_stack(struct names *names, spool_id id);

// Null for none.
const char *names_kernel(struct names *names, spool_id id);

void names_free(struct names *names);
