#include "report/remedies/troubles/advice.h"

#define SMALLER_BATCH                                                                                        \
    "halve the batch until it fits; to train as before, accumulate gradients over the parts "                \
    "before optimizer.step()"
#define MIXED_PRECISION "run the forward pass under `with torch.autocast(\"cuda\", torch.bfloat16):`"
#define NO_FOREACH "pass foreach=False to the optimizer, which then updates one parameter at a time"
#define FUSED "pass fused=True to the optimizer, which then needs no temporaries"
#define FREEZE "train fewer parameters: freeze the rest with requires_grad_(False)"
#define SHARD "shard the model over several GPUs with FSDP"
#define DROP_CHECKPOINT "`del` the checkpoint after load_state_dict()"
#define EMPTY_HOST_CACHE "call torch._C._host_emptyCache() after each burst of copies"
#define ONE_PINNED_BUFFER "pin one buffer of the largest size, and copy through slices of it"

const struct advice pytorch_advice[] = {
    {ON_GROWTH,
     {"bound the cache of plans: torch.backends.cuda.cufft_plan_cache.max_size = 8",
      "pad the inputs to a few lengths, since each length gets a plan of its own"},
     .library = "cuFFT"},
    {ON_GROWTH,
     {"each input shape gets a CUDA graph of its own, so pad to a few shapes: round lengths up to a"
      " multiple of 256",
      "run changing shapes without graphs: "
      "torch._inductor.config.triton.cudagraph_skip_dynamic_graphs = True"},
     .in = {"/torch/_inductor/cudagraph_trees.py"}},
    {ON(KEPT_HANDLES),
     {"capture one graph for each of a few padded shapes, and replay those",
      "let the graphs share their memory: torch.cuda.graph(graph, pool=first_graph.pool())"},
     .in = {"/torch/cuda/graphs.py"}},
    {ON(KEPT_RESULTS),
     {"stop keeping that line's results from step to step, or keep them on the host as "
      "x.detach().cpu()",
      "if you keep only a slice, copy it, as in x[:, 0].clone(): a view keeps its whole tensor "
      "alive"}},
    {ON(KEPT_GRAPH),
     {"detach what outlives a step, as in total += loss.detach() or state = state.detach()",
      "if these steps do not train, run them under `with torch.no_grad():`"}},
    {ON(GROWING_TENSOR),
     {"append each step's piece to a list as x.detach().cpu(), and call torch.cat once, after the "
      "loop"}},
    // The job uses checkpointing already.
    {ON(ACTIVATIONS), {SMALLER_BATCH, MIXED_PRECISION}, .job = {"/torch/utils/checkpoint.py"}},
    {ON(ACTIVATIONS),
     {SMALLER_BATCH,
      "recompute activations by checkpointing each block: torch.utils.checkpoint.checkpoint(block, "
      "x, use_reentrant=False)",
      "if this pass does not train, run it under `with torch.no_grad():`"}},
    {ON(LATER_PASS),
     {"if this pass does not train, run it under `with torch.no_grad():`, which model.eval() does "
      "not imply",
      "halve its batch"}},
    {ON(OPTIMIZER_TEMPORARIES), {FUSED}, .in = {"/torch/optim/", "_single_tensor_adam"}},
    {ON(OPTIMIZER_TEMPORARIES), {NO_FOREACH, FUSED}, .in = {"/torch/optim/adam.py"}},
    {ON(OPTIMIZER_TEMPORARIES), {NO_FOREACH, FUSED}, .in = {"/torch/optim/adamw.py"}},
    {ON(OPTIMIZER_TEMPORARIES), {NO_FOREACH}},
    {ON(OPTIMIZER_STATE),
     {"use an optimizer with little state, such as torch.optim.Adafactor", FREEZE, SHARD},
     .since = {"torch", "2.5"}},
    {ON(OPTIMIZER_STATE),
     {"use an optimizer with no state, such as torch.optim.SGD without momentum", FREEZE, SHARD}},
    {ON(WEIGHTS),
     {"if the weights are float32, halve them before they go to the GPU: "
      "model.to(torch.bfloat16).cuda()",
      "use a smaller model or a larger GPU", SHARD}},
    {ON(SECOND_COPY),
     {"load the checkpoint on the host: safetensors.torch.load_file(path, device=\"cpu\")", DROP_CHECKPOINT},
     .in = {"/safetensors/"}},
    {ON(SECOND_COPY),
     {"load the checkpoint on the host: torch.load(path, map_location=\"cpu\")", DROP_CHECKPOINT}},
    {ON(LARGE_INPUT),
     {"split inputs of that size into parts no larger than the others, or shorten or skip them",
      "fill each batch up to a total size, not a count of samples"}},
    {ON(OVERSIZED_REQUEST),
     {"check the shapes at that line: [N, 1] with [N] broadcasts to [N, N], and x.squeeze(1) mends "
      "that",
      "if the shapes are right, compute it in parts, as with `for part in x.split(1024):`"}},
    {ON(IDLE_NEIGHBOUR),
     {"in that process, call torch.cuda.empty_cache() before this one needs the memory",
      "cap that process with torch.cuda.set_per_process_memory_fraction()"}},
    {ON(DEFERRED_FREES),
     {"in place of x.record_stream(side), call torch.cuda.current_stream().wait_stream(side) before"
      " x is dropped",
      "keep record_stream, and call side.synchronize() every few steps so that the host cannot run "
      "far ahead"}},
    {ON(PINNED_CACHE),
     {"export PYTORCH_ALLOC_CONF=pinned_max_round_threshold_mb:1,pinned_max_cached_size_mb:1, which"
      " neither rounds nor caches blocks over 1 MiB",
      EMPTY_HOST_CACHE, ONE_PINNED_BUFFER},
     .since = {"torch", "2.13"}},
    {ON(PINNED_CACHE), {EMPTY_HOST_CACHE, ONE_PINNED_BUFFER}, .since = {"torch", "2.5"}},
    {ON(PINNED_CACHE), {ONE_PINNED_BUFFER}},
    {0},
};

const struct advice libtorch_advice[] = {
    {ON_GROWTH,
     {"bound the cache of plans: at::_cufft_set_plan_cache_max_size(device_index, 8)"},
     .library = "cuFFT"},
    {ON(KEPT_RESULTS) | ON(GROWING_TENSOR),
     {"stop keeping that line's results from step to step, or keep them on the host as "
      "x.detach().to(torch::kCPU)"}},
    {ON(KEPT_GRAPH),
     {"detach what outlives a step, as in total += loss.detach()",
      "if these steps do not train, put a torch::NoGradGuard in their scope"}},
    {ON(LATER_PASS),
     {"if this pass does not train, put a torch::NoGradGuard in its scope", "halve its batch"}},
    {ON(IDLE_NEIGHBOUR),
     {"in that process, call c10::cuda::CUDACachingAllocator::emptyCache() before this one needs "
      "the memory"}},
    {0},
};
