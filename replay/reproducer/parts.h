// The reproducer's parts. Only numbers pass from a trace into a program: every word in it is written here, or
// comes from the table of libraries. So it can neither leak a name nor run what a trace says.
#pragma once

#include "replay/reproducer/reproducer.h"
#include "trace/follow/accesses.h"
#include "trace/model/libraries.h"

// A failure for want of GPU memory. An event that did not happen has no site.
struct shortage {
    struct event cause;   // the request or the call
    struct event beneath; // the driver call with which a pool tried to serve that request
    struct event report;  // the library's status that it surfaced as
};

// shortage.c
CHECKED bool shortage_write(struct trace *trace, const struct shortage *shortage, FILE *out,
                            struct error *error);

// stale.c
void stale_write(const struct catalog *catalog, const struct access *access, FILE *out);

// program.c
// Ends the head comment with how to build and run the program, and goes on to what every program needs.
void program_preamble(FILE *out, const struct catalog *catalog, row_id process);
// Opens main() and makes a context.
void program_start(FILE *out);
// Closes main(), judging the variable `status`. With an `expected` of 0, any failure is the recorded one.
void program_finish(FILE *out, const char *call, int expected, const char *expected_name);
