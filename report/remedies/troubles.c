#include "report/remedies/troubles.h"

#include "lib/containers.h"

static const char *const general[TROUBLE_COUNT] = {
    [TROUBLE_KEPT_RESULTS] = "drop the references to that line's results, or keep them on the host",
    [TROUBLE_KEPT_GRAPH] = "detach what is kept from each step, or run the steps without gradients",
    [TROUBLE_GROWING_TENSOR] = "move each step's piece to the host, and join the pieces once at the end",
    [TROUBLE_GROWING_CACHE] = "generate fewer tokens, or fewer sequences at once",
    [TROUBLE_KEPT_HANDLES] = "make it once and reuse it, or destroy it in each step",
    [TROUBLE_ACTIVATIONS] = "shrink the batch",
    [TROUBLE_LATER_PASS] = "run this pass without gradients, or shrink its batch",
    [TROUBLE_OPTIMIZER_TEMPORARIES] = "use an optimizer that updates one parameter at a time",
    [TROUBLE_OPTIMIZER_STATE] = "use an optimizer with less state",
    [TROUBLE_WEIGHTS] = "use a smaller model or a narrower type, or a larger GPU",
    [TROUBLE_SECOND_COPY] = "load the checkpoint on the host",
    [TROUBLE_TOO_MUCH] =
        "keep less live at once: shrink the batch or the largest holders, or use a larger GPU",
    [TROUBLE_LARGE_INPUT] = "split, shorten or skip inputs of that size",
    [TROUBLE_OVERSIZED_REQUEST] = "check the shapes at that line, and compute it in chunks if they are right",
    [TROUBLE_IDLE_NEIGHBOUR] = "have that process release its idle memory",
    [TROUBLE_DEFERRED_FREES] = "wait for the other stream before the next blocks are made",
    [TROUBLE_PINNED_CACHE] = "pin one buffer and reuse it",
};

void remedies_for(enum trouble trouble, const struct catalog *catalog, const struct site *culprit,
                  char ***fixes)
{
    arrput(*fixes, heap_copy(general[trouble]));
}
