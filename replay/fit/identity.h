// Names requests in a way that holds from run to run.
#pragma once

#include "replay/fit/sample.h"

// Fills in each request's `stack`, `tag`, `burst` and `bursts_lived`, in a growing array of one pool's
// samples.
void samples_identify(struct sample *samples);
