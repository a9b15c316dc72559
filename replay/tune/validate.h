// What is asked of the first choice before it is recommended.
#pragma once

#include "replay/tune/tuner.h"

// Sets aside leaders until one stands up to other address orders and other ranks.
CHECKED bool validate_find_leader(const struct tuner *tuner);
// Finds the smallest GPU and the margin.
CHECKED bool validate_measure(const struct tuner *tuner);
CHECKED bool validate_on_gpu(const struct tuner *tuner);
