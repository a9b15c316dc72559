// Keeps a growing trace within a size, by thinning its oldest history. The rows that stay keep their numbers
// and times, so a trimmed trace reads like any other.
//
// A few moments stay exact: evenly spaced ones, the peaks, the first failures and the cut itself. What was
// alive at one of them is kept. What came and went between two is only counted, in `dropped` events.
#pragma once

#include "trace/store/writer.h"

struct trim_budget {
    uint64_t most_bytes; // 0 for no limit
    uint64_t excess;     // allowed beyond it, once what must stay no longer fits
    uint64_t halvings;   // of the number of evenly spaced moments
    uint64_t kept_rows;  // by the last trim
    uint8_t noted;
};

// Call it just after a commit. A trace that is being read may grow well past its size first.
CHECKED bool trim_to_fit(struct writer *writer, struct trim_budget *budget, bool being_read,
                         struct error *error);
