// For CUDA.jl, whose arrays are freed by their finalizers.
#include "report/remedies/troubles/advice.h"

const struct advice julia_advice[] = {
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"something still refers to those arrays, so no collection frees them: keep Array(x) in place of x, or "
      "drop them after each step"}},
    {ON(GROWING_TENSOR),
     {"keep each step's piece on the host with Array(x), and join the pieces once at the end"}},
    {ON(KEPT_HANDLES), {"make each plan once, as with plan_fft, and reuse it"}, .library = "cuFFT"},
    {ON_FULL_STEP,
     {"keep less live at once: work in smaller pieces, and call CUDA.unsafe_free!(x) on each large array after "
      "its last use",
      "write into arrays that exist, with .= and mul!, and use Float32 in place of Float64"}},
    {ON(OVERSIZED_REQUEST),
     {"check the sizes at that line, where a broadcast of a row with a column makes a matrix; work in pieces if "
      "they are right"}},
    {ON(IDLE_NEIGHBOUR),
     {"in that process, call GC.gc(); CUDA.reclaim()",
      "start it with JULIA_CUDA_SOFT_MEMORY_LIMIT set, as to 50%, so that its pool gives the rest back"}},
    {ON(DEFERRED_FREES),
     {"call CUDA.unsafe_free!(x) on that line's arrays after their last use, or write into one with .= and mul!",
      "have each step reuse the last one's arrays: GPUArrays.@cached cache begin ... end",
      "have CUDA.jl collect sooner: set JULIA_CUDA_SOFT_MEMORY_LIMIT to about twice what is in use"}},
    {0},
};
