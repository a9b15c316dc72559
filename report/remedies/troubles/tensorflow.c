// TensorFlow, and Keras on it.
#include "report/remedies/troubles/advice.h"

#define MIXED "compute in 16 bits: keras.mixed_precision.set_global_policy(\"mixed_bfloat16\")"

const struct advice tensorflow_advice[] = {
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"stop keeping that line's results from step to step, or keep them on the host as x.numpy()",
      "if each step makes a new model or GradientTape(persistent=True), `del` the last one first"}},
    {ON(GROWING_TENSOR),
     {"append each step's piece to a list as x.numpy(), and call numpy.concatenate once, after the loop"}},
    {ON(KEPT_HANDLES),
     {"each input shape is traced anew, so pad to a few shapes, and call tf.function once, outside the loop"}},
    {ON_FULL_STEP, {"halve batch_size until it fits", MIXED}, .in = {"/keras/"}},
    {ON_FULL_STEP,
     {"halve the batch until it fits", "recompute activations: wrap each block in tf.recompute_grad"}},
    {ON(OVERSIZED_REQUEST),
     {"check the shapes in that computation: (N, 1) with (N,) broadcasts to (N, N)",
      "if the shapes are right, halve the batch until it fits"}},
    {ON(IDLE_NEIGHBOUR),
     {"start that process with TF_FORCE_GPU_ALLOW_GROWTH=true, so that it takes only what it needs"}},
    {0},
};
