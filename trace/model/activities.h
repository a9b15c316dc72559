// What a library was doing when it asked for memory. This goes by the library's own files, never by the
// user's.
#pragma once

#include "trace/model/catalog.h"

enum activity {
    ACTIVITY_OTHER,
    ACTIVITY_GENERATION, // a library's loop over tokens
    ACTIVITY_TABLE,      // an operation on a data frame
    // Whatever repeats beneath one of the rest goes over layers or parameters, and is no step.
    ACTIVITY_FORWARD, // a model's call
    ACTIVITY_BACKWARD,
    ACTIVITY_OPTIMIZER,
    ACTIVITY_OPTIMIZER_STATE,
    ACTIVITY_WEIGHTS,    // building, moving or copying a model
    ACTIVITY_CHECKPOINT, // reading saved tensors
    ACTIVITY_TREE,       // a map over a tree of arrays
    ACTIVITY_COUNT,
};

// A profile with no Python calls has this frame, with no file, above the operators that build a graph.
#define FORWARD_PASS_FRAME "(forward pass)"

// The frame's own. A stack has that of its innermost frame with any.
enum activity frame_activity(const struct frame *frame);
