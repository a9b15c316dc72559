// What a library's users are told about a trouble, in that library's own terms: one row for each remedy.
#pragma once

#include "trace/model/catalog.h"

// What findings make out from stacks and lifetimes. The culprit is the site that holds the most of that
// memory.
enum trouble {
    // Growth from step to step.
    TROUBLE_KEPT_RESULTS,   // each step keeps a few tensors
    TROUBLE_KEPT_GRAPH,     // each step keeps most of a forward pass, as autograd's graph does
    TROUBLE_GROWING_TENSOR, // one tensor gets larger, as by concatenation
    TROUBLE_GROWING_CACHE,  // a key-value cache gets larger with each token
    TROUBLE_KEPT_HANDLES,   // each step keeps a handle, plan or graph: the culprit has its kind and library
    // What fills a pool in an ordinary step.
    TROUBLE_ACTIVATIONS, // of the running forward pass
    TROUBLE_LATER_PASS,  // the same, in the first pass after a training loop: probably an evaluation
    TROUBLE_OPTIMIZER_TEMPORARIES, // made and dropped within the optimizer's step
    TROUBLE_OPTIMIZER_STATE,       // with the weights and gradients, it leaves too little
    TROUBLE_WEIGHTS,
    TROUBLE_SECOND_COPY,     // of the weights, from a checkpoint that was loaded onto the GPU
    TROUBLE_MANY_THREADS,    // each runs a step of its own at the same time
    TROUBLE_MANY_COROUTINES, // each keeps its tensors while it waits
    TROUBLE_TOO_MUCH,        // none of those stands out
    // The rest. The culprit of the first two is the request that failed.
    TROUBLE_LARGE_INPUT,       // one step is far larger than those before
    TROUBLE_OVERSIZED_REQUEST, // one request is beyond the GPU
    TROUBLE_IDLE_NEIGHBOUR,    // the culprit took the segments of another process's idle pool
    TROUBLE_DEFERRED_FREES,    // freed blocks wait for another stream
    TROUBLE_PINNED_CACHE,      // pinned host memory is cached and never given back
    TROUBLE_COUNT,
};

// Appends the remedies that fit the culprit's stack, pool and process to a growing array of sentences. There
// is always at least one, and the likeliest to make the job finish comes first.
void remedies_for(enum trouble trouble, const struct catalog *catalog, const struct site *culprit,
                  char ***fixes);
