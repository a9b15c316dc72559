// Checks whether this machine can record, by recording small programs on it.
#pragma once

#include "lib/error.h"

enum health {
    HEALTH_FINE,
    HEALTH_LIMITED, // a recording works, and sees less
    HEALTH_MISSING, // a recording does not work
};

struct checkup {
    enum health health;
    const char *subject, *text;
    const char *fix; // null where there is nothing to do
};

struct doctor {
    const char *python;                   // the interpreter whose frameworks to try; null for python3
    void (*tell)(const struct checkup *); // gets each result as it comes, since some take seconds
    bool lacking;                         // something was HEALTH_MISSING
};

// Set in the environment of a gpumem that is to be the program under test, and call doctor_use_gpu.
#define DOCTOR_PROBE_VARIABLE "GPUMEM_DOCTOR_PROBE"

// Fails only where the named Python cannot be run.
CHECKED bool doctor_examine(struct doctor *doctor, struct error *error);

// Checks only for a driver and a GPU, and puts nothing on it.
bool doctor_finds_gpu(struct doctor *doctor);

// Makes one small allocation.
CHECKED bool doctor_use_gpu(struct error *error);
