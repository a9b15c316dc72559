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
