// Turns one process's spooled events into the trace's.
#pragma once

#include "trace/collector/blamed_lines.h"
#include "trace/collector/labeller.h"
#include "trace/collector/rescue_lines.h"

struct translator {
    struct names names;
    struct labeller labeller;
    struct blamed_lines *lines;
    struct rescue_lines *rescues;
    row_id process;
    const char *settings[2]; // PyTorch's, in effect and asked for, for the pools still to come
    struct {
        uint64_t key; // its address
        row_id value; // its site
    } * segments;
    struct {
        struct address_key key;
        uint64_t value; // the context that owns it; for a mapping, the physical memory behind it
    } * ties;
    struct {
        uint64_t key;
        struct references {
            int handles, mappings;
        } value;
    } * physical;
    struct {
        uint64_t key;
        uint64_t value; // bytes reserved
    } * async_pools;
    struct recent_site {
        struct spool_event event; // less its time, address and size
        row_id site;
    } * recent_sites;
};

// A record_visitor for the log of events.
bool translate_event(void *translator, const struct spool_record *record);

// The same for a log with SPOOL_UNLABELLED_MAGIC.
bool translate_unlabelled_event(void *translator, const struct spool_record *record);

void translator_free(struct translator *translator);
