// A trace that is open for reading. Private to store/.
#pragma once

#include "trace/store/database.h"
#include "trace/store/reader.h"

struct trace {
    struct database database;
    struct catalog catalog;
    struct image image; // of a temporary copy
    bool owns_image;
    struct page *filling; // the page of a scan that SQLite is handing rows to
};

// Call once, before any scan.
CHECKED bool scan_prepare(struct trace *trace, struct error *error);
