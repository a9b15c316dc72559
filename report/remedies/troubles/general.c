// For any program. Every trouble has a row here with no condition.
#include "report/remedies/troubles/advice.h"

const struct advice general_advice[] = {
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"release that line's results in each step, or keep them on the host"}},
    {ON(GROWING_TENSOR), {"move each step's piece to the host, and join the pieces once at the end"}},
    {ON(GROWING_CACHE), {"generate fewer tokens, or fewer sequences at once"}},
    {ON(KEPT_HANDLES), {"make it once and reuse it, or destroy it in each step"}},
    {ON(ACTIVATIONS), {"shrink the batch"}},
    {ON(LATER_PASS), {"shrink the batch of this pass"}},
    {ON(OPTIMIZER_TEMPORARIES), {"use an optimizer that updates one parameter at a time"}},
    {ON(OPTIMIZER_STATE), {"use an optimizer with less state"}},
    {ON(WEIGHTS), {"use a smaller model or a narrower type, or a larger GPU"}},
    {ON(SECOND_COPY), {"load the checkpoint on the host"}},
    {ON(MANY_THREADS),
     {"let fewer threads use the GPU at once, by a semaphore around that work or by fewer workers; start with one"}},
    {ON(MANY_COROUTINES),
     {"let fewer coroutines keep tensors at once, by `async with` an asyncio.Semaphore around that work; start with one"}},
    {ON(TOO_MUCH), {"keep less live at once: shrink the batch or the largest holders, or use a larger GPU"}},
    {ON(LARGE_INPUT), {"split, shorten or skip inputs of that size"}},
    {ON(OVERSIZED_REQUEST), {"check the shapes at that line, and compute it in chunks if they are right"}},
    {ON(IDLE_NEIGHBOUR), {"have that process release its idle memory"}},
    {ON(DEFERRED_FREES), {"wait for the other stream before the next blocks are made"}},
    {ON(PINNED_CACHE), {"pin one buffer and reuse it"}},
    {0},
};
