#include "report/remedies/troubles/advice.h"

const struct advice cupy_advice[] = {
    {ON_GROWTH,
     {"bound the cache of plans, in each thread: cupy.fft.config.get_plan_cache().set_size(2)",
      "pad the inputs to a few lengths, since each length gets a plan of its own"},
     .library = "cuFFT"},
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"stop keeping that line's results from step to step, or keep them on the host as "
      "cupy.asnumpy(x)",
      "if you keep only a slice, copy it, as in x[:, 0].copy(): a view keeps its whole array alive"}},
    {ON(GROWING_TENSOR),
     {"append each step's piece to a list as cupy.asnumpy(x), and call numpy.concatenate once, "
      "after the loop"}},
    {ON_FULL_STEP,
     {"work on smaller pieces, and `del` each large array once it is used",
      "avoid temporaries with in-place operations (x += y, out=x) or @cupy.fuse()",
      "use dtype=cupy.float32, since the default is float64"}},
    {ON(OVERSIZED_REQUEST),
     {"check the shapes at that line: (N, 1) with (N,) broadcasts to (N, N)",
      "if the shapes are right, compute it for a few rows at a time"}},
    {ON(IDLE_NEIGHBOUR),
     {"in that process, call cupy.get_default_memory_pool().free_all_blocks() before this one needs"
      " the memory",
      "cap that process with CUPY_GPU_MEMORY_LIMIT"}},
    {ON(PINNED_CACHE),
     {"call cupy.get_default_pinned_memory_pool().free_all_blocks() after each burst of copies",
      "do without that cache: cupy.cuda.set_pinned_memory_allocator(None)"}},
    {0},
};
