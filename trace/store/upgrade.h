// The versions of the trace format, and how an older trace becomes today's. Private to store/.
#pragma once

#include "trace/store/database.h"

// A version only adds: tables, which are empty in an older trace, and columns at the end of a table, which
// are NULL there. Views are always the schema's.
struct format {
    int version;
    const char *schema;
    const char *const *added; // by version, from 2: words such as "a_table" and "a_table.a_column"
};

extern const struct format todays_format;

// Whether these numbers from a file's header are those of a trace that can be read as `format`.
CHECKED bool format_check(const struct format *format, const char *name, int64_t application, int64_t version,
                          struct error *error);
// Makes an empty database a trace.
CHECKED bool format_create(const struct format *format, struct database *database, struct error *error);

// Checks an untrusted trace, and stands in for what it lacks until it is closed. The file stays as it is.
CHECKED bool upgrade_for_reading(const struct format *format, struct database *database, struct error *error);
// Adds what it lacks to the file itself. Call it in a transaction.
CHECKED bool upgrade_for_writing(const struct format *format, struct database *database, struct error *error);
