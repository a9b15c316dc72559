// The CUDA libraries whose handles, memory and failures are told apart. Adding one is a row in libraries.c.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// An entry point that makes a handle.
struct creator {
    const char *symbol;
    int result;  // which argument points at the handle
    int count;   // which argument says how many it makes; 0 for one
    bool simple; // that pointer is its only argument, so a replay can make the same call
};

struct library {
    const char *name;
    const char *file;   // how its file names start
    const char *prefix; // of its entry points, which go on with a capital
    struct creator creators[8];
    const char
        *destroyers[5];     // each takes the handle first; the first few match the simple creators in order
    const char *sonames[3]; // to load for a replay, newest first
    bool narrow_handles;    // an int, not a pointer
    int pending_status;     // besides 0, this one is no failure
    // Those that a lack of memory can hide behind.
    struct status_name {
        int status;
        const char *name;
    } statuses[7];
};

// Ends with a null name.
extern const struct library libraries[];

// Each is null where there is none.
const struct library *library_named(const char *name);
const struct library *library_of_file(const char *path);
const struct library *library_of_symbol(const char *symbol);
const struct creator *library_creator(const struct library *library, const char *symbol);
const char *library_status_name(const struct library *library, int status);

bool library_destroys(const struct library *library, const char *symbol);

// Whether the symbol is the function that programs call by this name: cublasCreate_v2 is cublasCreate.
bool symbol_is(const char *symbol, const char *name);

// Whether a kernel of this name comes from a framework or one of these libraries, and not from the program.
bool kernel_is_well_tried(const char *kernel);
