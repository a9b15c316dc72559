#include "trace/model/activities.h"

#include "lib/array.h"
#include "lib/text.h"

// The first row that fits decides. A row with no function stands for the whole file or folder.
static const struct {
    const char *file, *function;
    enum activity activity;
} rows[] = {
    {"torch/nn/modules/module.py", "_call_impl", ACTIVITY_FORWARD},
    {"torch/nn/modules/module.py", "_wrapped_call_impl", ACTIVITY_FORWARD},
    {"torch/_dynamo/eval_frame.py", NULL, ACTIVITY_FORWARD},
    {"flax/linen/module.py", "apply", ACTIVITY_FORWARD},
    {"torch/autograd/__init__.py", "backward", ACTIVITY_BACKWARD},
    {"torch/autograd/graph.py", "_engine_run_backward", ACTIVITY_BACKWARD},
    {"torch/optim/", "_init_group", ACTIVITY_OPTIMIZER_STATE},
    {"torch/optim/", NULL, ACTIVITY_OPTIMIZER},
    {"torch/nn/utils/clip_grad.py", NULL, ACTIVITY_OPTIMIZER},
    {"/optax/", NULL, ACTIVITY_OPTIMIZER},
    {"torch/nn/modules/", "__init__", ACTIVITY_WEIGHTS},
    {"torch/nn/modules/", "_apply", ACTIVITY_WEIGHTS},
    {"torch/nn/parameter.py", "__deepcopy__", ACTIVITY_WEIGHTS},
    {"transformers/models/", "__init__", ACTIVITY_WEIGHTS},
    {"diffusers/models/", "__init__", ACTIVITY_WEIGHTS},
    {"torchvision/models/", "__init__", ACTIVITY_WEIGHTS},
    {"timm/models/", "__init__", ACTIVITY_WEIGHTS},
    {"transformers/modeling_utils.py", "from_pretrained", ACTIVITY_WEIGHTS},
    {"transformers/core_model_loading.py", NULL, ACTIVITY_WEIGHTS},
    {"accelerate/utils/modeling.py", NULL, ACTIVITY_WEIGHTS},
    {"vllm/model_executor/model_loader/", NULL, ACTIVITY_WEIGHTS},
    {"flax/linen/module.py", "init", ACTIVITY_WEIGHTS},
    {"torch/serialization.py", NULL, ACTIVITY_CHECKPOINT},
    {"safetensors/torch.py", NULL, ACTIVITY_CHECKPOINT},
    {"transformers/generation/utils.py", NULL, ACTIVITY_GENERATION},
    {"/cudf/core/", NULL, ACTIVITY_TABLE},
    {"/cudf/io/", NULL, ACTIVITY_TABLE},
    {"jax/_src/tree_util.py", NULL, ACTIVITY_TREE},
};

enum activity frame_activity(const struct frame *frame)
{
    for (size_t i = 0; !frame->module && i < COUNT_OF(rows); i++)
        if ((!rows[i].function || text_equal(frame->function, rows[i].function)) &&
            text_has(frame->file, rows[i].file))
            return rows[i].activity;
    return text_equal(frame->function, FORWARD_PASS_FRAME) ? ACTIVITY_FORWARD : ACTIVITY_OTHER;
}
