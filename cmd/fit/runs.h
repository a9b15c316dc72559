// Runs a command at the sizes that a search asks for, each until its steps have settled.
#pragma once

#include "replay/fit/search.h"

#define SIZE_MARK "{}"

// Adds each run and its open trace to the search. A signal that asks us to end kills the run, and then ends
// us.
CHECKED bool runs_make(char *const *command, struct search *search, struct error *error);
