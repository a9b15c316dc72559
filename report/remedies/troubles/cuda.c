// For native programs.
#include "report/remedies/troubles/advice.h"

const struct advice cuda_advice[] = {
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"free it with cudaFreeAsync on every path out of the step, or allocate it once before the "
      "loop"},
     .kind = KIND_ASYNC},
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH) | ON(PINNED_CACHE),
     {"free it with cudaFreeHost after each use, or allocate it once and reuse it"},
     .kind = KIND_PINNED},
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"free it on every path out of the step, or allocate it once before the loop"}},
    {ON(KEPT_HANDLES),
     {"make one plan for each size and reuse it, or end each step with cufftDestroy"},
     .library = "cuFFT"},
    {ON(KEPT_HANDLES),
     {"call cublasCreate once for each thread, or end each step with cublasDestroy"},
     .library = "cuBLAS"},
    {ON(KEPT_HANDLES),
     {"call cudnnCreate once for each thread, or end each step with cudnnDestroy"},
     .library = "cuDNN"},
    {ON(KEPT_HANDLES),
     {"make the stream once and reuse it, or end each step with cudaStreamDestroy"},
     .kind = KIND_STREAM},
    {ON(KEPT_HANDLES),
     {"instantiate the graph once and change it with cudaGraphExecUpdate, or end each step with "
      "cudaGraphExecDestroy"},
     .kind = KIND_GRAPH_EXEC},
    {ON_FULL_STEP,
     {"keep less live at once: work in smaller pieces, free the largest holders sooner, or use a "
      "larger GPU"}},
    {ON(OVERSIZED_REQUEST),
     {"check the size at that line for an overflow or a negative count, and work in pieces if it is"
      " right"}},
    {ON(IDLE_NEIGHBOUR),
     {"in that process, call cudaMemPoolTrimTo(pool, 0) once its streams are idle"},
     .kind = KIND_ASYNC},
    {0},
};
