// RMM, and cuDF on it.
#include "report/remedies/troubles/advice.h"

#define SPILL "let cuDF move idle columns to the host: export CUDF_SPILL=on"

const struct advice rmm_advice[] = {
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH) | ON(GROWING_TENSOR),
     {"stop keeping that line's results from step to step, or keep them on the host as "
      "frame.to_pandas()",
      SPILL},
     .in = {"/cudf/"}},
    {ON_FULL_STEP, {SPILL, "read fewer columns or rows at once"}, .in = {"/cudf/"}},
    {ON_FULL_STEP,
     {"work on smaller pieces, and `del` each large buffer once it is used",
      "let memory move to the host, at a cost in speed: rmm.reinitialize(managed_memory=True)"}},
    {ON(IDLE_NEIGHBOUR), {"give that process's pool a lower initial_pool_size and maximum_pool_size"}},
    {0},
};

const struct advice librmm_advice[] = {
    {ON(KEPT_RESULTS) | ON(GROWING_TENSOR),
     {"stop keeping that line's buffers from step to step: let an rmm::device_buffer or rmm::device_uvector own "
      "each, and give whatever comes from allocate() to deallocate()"}},
    {ON_FULL_STEP,
     {"work on smaller pieces, and let each large buffer go out of scope once it is used",
      "let memory move to the host, at a cost in speed: make the pool on an rmm::mr::managed_memory_resource"}},
    {ON(IDLE_NEIGHBOUR), {"give that process's pool a lower initial and maximum size"}},
    {0},
};
