// By how much to shrink a job's input, from the labels of one run that failed.
#pragma once

#include "trace/store/reader.h"

// Appends the remedy to a growing array of sentences, where the trace tells and some smaller input would fit.
// `failure` is the request that failed, and `room` the most that its pool could have had.
CHECKED bool shrink_offer(struct trace *trace, const struct event *failure, uint64_t room, char ***fixes,
                          struct error *error);
