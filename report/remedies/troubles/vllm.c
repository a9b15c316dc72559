// Its key-value cache takes whatever is left of a set share of the GPU. LLM() has these options too.
#include "report/remedies/troubles/advice.h"

#define VLLM "/vllm/"

const struct advice vllm_advice[] = {
    {ON(IDLE_NEIGHBOUR),
     {"start that vLLM with a lower --gpu-memory-utilization, such as 0.5 for half of the GPU"},
     .in = {VLLM}},
    {ON(WEIGHTS),
     {"spread the model over more GPUs, as with --tensor-parallel-size=2",
      "serve a quantized model, as with --quantization=fp8",
      "keep part of the weights on the host with --cpu-offload-gb"},
     .in = {"/vllm/model_executor/model_loader/"}},
    {ON_FULL_STEP | ON(WEIGHTS) | ON(GROWING_CACHE),
     {"leave more room beside the key-value cache: lower --gpu-memory-utilization by 0.1",
      "run less at once: halve --max-num-seqs and --max-num-batched-tokens",
      "do without CUDA graphs: --enforce-eager"},
     .in = {VLLM}},
    {ON(LARGE_INPUT) | ON(OVERSIZED_REQUEST),
     {"lower --max-model-len and --max-num-batched-tokens"},
     .in = {VLLM}},
    {0},
};
