// The simulations of one candidate that a worker does in one go.
#pragma once

#include "replay/engine/engine.h"
#include "replay/tune/candidate.h"

struct trial;

typedef bool trial_method(struct trace *trace, struct trial *trial, struct error *error);

struct trial {
    trial_method *method;
    const struct trace *trace; // which the worker opens anew
    struct candidate candidate;
    struct replay_spec spec; // the conditions; the candidate gives the rest
    enum placement placement;
    uint64_t floor; // where a search for a size starts
    uint64_t step;  // how near it must come to the least capacity or limit
    uint64_t least; // what it found; 0 where nothing is enough
};

// Fills in the candidate's result, and first its size where its recipe has one.
trial_method trial_simulate;
// The least capacity, and the least limit on the pool, with which the candidate fits.
trial_method trial_least_capacity, trial_least_limit;

// It points into the trial.
struct replay_spec trial_spec(const struct trial *trial);
