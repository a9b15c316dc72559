#include "report/remedies/troubles/advice.h"

#define DONATE                                                                                               \
    "let the step reuse its inputs' memory: jax.jit(step, donate_argnums=0), where argument 0 is "           \
    "the state that it replaces"

const struct advice jax_advice[] = {
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"stop keeping that line's results from step to step, or keep them on the host as "
      "jax.device_get(x)"}},
    {ON(GROWING_TENSOR),
     {"append each step's piece to a list as jax.device_get(x), and call numpy.concatenate once, "
      "after the loop"}},
    {ON(KEPT_HANDLES),
     {"each input shape is compiled anew, so pad to a few shapes, and call jax.jit once, outside "
      "the loop",
      "drop old programs with jax.clear_caches()"}},
    {ON_FULL_STEP,
     {"halve the batch until it fits", "recompute activations: wrap each block in jax.checkpoint", DONATE}},
    {ON(OPTIMIZER_TEMPORARIES) | ON(SECOND_COPY), {DONATE}},
    {ON(OVERSIZED_REQUEST),
     {"check the shapes in that computation: (N, 1) with (N,) broadcasts to (N, N)",
      "if the shapes are right, halve the batch until it fits, or use jax.lax.map in place of "
      "jax.vmap"}},
    {ON(IDLE_NEIGHBOUR),
     {"start that process with XLA_PYTHON_CLIENT_PREALLOCATE=false, so that it takes only what it "
      "needs",
      "give each process a share, as with XLA_PYTHON_CLIENT_MEM_FRACTION=0.4 for two"}},
    {0},
};
