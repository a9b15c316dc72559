// A trace that is open for reading. Private to store/.
#pragma once

#include "trace/store/database.h"
#include "trace/store/partition.h"
#include "trace/store/reader.h"

// One of the two tables of events, sorted by GPU once that is worth it.
struct rows_by_gpu {
    struct partition *partition;
    bool borrowed;  // from the original trace
    uint64_t scans; // of one GPU
};

struct trace {
    struct database database;
    struct catalog catalog;
    bool reopened; // it borrows all of the original's catalog but the set of texts, which scans add to
    struct rows_by_gpu births, events;
    struct image image; // of a temporary copy
    bool owns_image;
    bool plain_births;    // their table is laid out as gpumem made it
    struct page *filling; // the page of a scan that SQLite is handing rows to
};

// Call once, before any scan.
CHECKED bool scan_prepare(struct trace *trace, struct error *error);
