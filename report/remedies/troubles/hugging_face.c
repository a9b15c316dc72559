// Transformers and Accelerate.
#include "report/remedies/troubles/advice.h"

#define TRAINER "/transformers/trainer.py"
#define SMALLER_BATCH                                                                                        \
    "in TrainingArguments, halve per_device_train_batch_size and double "                                    \
    "gradient_accumulation_steps"
#define CHECKPOINTING "recompute activations: TrainingArguments(gradient_checkpointing=True)"
#define FIND_BATCH "let it find a batch that fits: TrainingArguments(auto_find_batch_size=True)"
#define ADAPTERS "train LoRA adapters only, with peft.get_peft_model()"
#define ADAPTERS_ON_FOUR_BITS                                                                                \
    "load the model with quantization_config=BitsAndBytesConfig(load_in_4bit=True), and train "              \
    "LoRA adapters on it"
#define SPILL                                                                                                \
    "let what does not fit stay on the host: from_pretrained(name, device_map=\"auto\"), with no "           \
    ".cuda() after it"
#define FOUR_BITS                                                                                            \
    "quantize them: from_pretrained(name, "                                                                  \
    "quantization_config=BitsAndBytesConfig(load_in_4bit=True))"
#define LESS_GENERATED "give generate() half as many prompts at once, or lower max_new_tokens or num_beams"
#define TRUNCATE "bound the inputs' length: tokenizer(texts, truncation=True, max_length=N)"

const struct advice hugging_face_advice[] = {
    {ON(KEPT_RESULTS) | ON(GROWING_TENSOR),
     {"move predictions to the host as they come: TrainingArguments(eval_accumulation_steps=1)",
      "keep less of them: Trainer(preprocess_logits_for_metrics=lambda logits, labels: "
      "logits.argmax(-1))"},
     .in = {TRAINER, "evaluation_loop"}},
    {ON_FULL_STEP | ON(GROWING_CACHE),
     {"evaluate less at once: TrainingArguments(per_device_eval_batch_size=1, "
      "eval_accumulation_steps=1)"},
     .in = {TRAINER, "evaluation_loop"}},
    // The job uses checkpointing already.
    {ON(ACTIVATIONS), {SMALLER_BATCH, FIND_BATCH}, .in = {TRAINER}, .job = {"/torch/utils/checkpoint.py"}},
    // Checkpointing does not shrink the logits.
    {ON(ACTIVATIONS),
     {SMALLER_BATCH, CHECKPOINTING, FIND_BATCH},
     .in = {"/transformers/loss/"},
     .job = {TRAINER}},
    {ON(ACTIVATIONS), {CHECKPOINTING, SMALLER_BATCH, FIND_BATCH}, .in = {TRAINER}},
    {ON(TOO_MUCH), {SMALLER_BATCH, FIND_BATCH}, .in = {TRAINER}},
    {ON(OPTIMIZER_TEMPORARIES),
     {"use an optimizer that needs no temporaries: TrainingArguments(optim=\"adamw_torch_fused\")"},
     .in = {TRAINER}},
    {ON(OPTIMIZER_STATE),
     {"use an optimizer with little state: TrainingArguments(optim=\"adafactor\")",
      "with bitsandbytes installed, TrainingArguments(optim=\"adamw_bnb_8bit\")", ADAPTERS},
     .in = {TRAINER}},
    {ON(WEIGHTS),
     {ADAPTERS_ON_FOUR_BITS, "shard the model over several GPUs with TrainingArguments' fsdp or deepspeed"},
     .job = {TRAINER}},
    {ON(WEIGHTS),
     {SPILL, "halve float32 weights: from_pretrained(name, dtype=torch.bfloat16)", FOUR_BITS},
     .in = {"/transformers/"},
     .since = {"transformers", "4.56"}},
    {ON(WEIGHTS),
     {SPILL, "halve float32 weights: from_pretrained(name, torch_dtype=torch.bfloat16)", FOUR_BITS},
     .in = {"/transformers/"}},
    {ON(KEPT_RESULTS),
     {"each key-value cache that is kept (past_key_values) stays on the GPU: keep only the latest "
      "few, and drop the rest"},
     .in = {"/transformers/cache_utils.py"}},
    {ON(GROWING_CACHE) | ON(GROWING_TENSOR),
     {LESS_GENERATED, "keep the cache on the host: generate(cache_implementation=\"offloaded\")"},
     .in = {"/transformers/cache_utils.py"},
     .since = {"transformers", "4.44"}},
    // generate() runs without gradients already.
    {ON(GROWING_CACHE) | ON_FULL_STEP, {LESS_GENERATED, TRUNCATE}, .in = {"/transformers/generation/"}},
    {ON(LARGE_INPUT), {TRUNCATE}, .in = {"/transformers/models/"}, .job = {"/transformers/generation/"}},
    {ON(ACTIVATIONS),
     {"halve the batch until it fits; to train as before, double Accelerator's "
      "gradient_accumulation_steps each time",
      "let it find a batch that fits: decorate the training function with "
      "accelerate.find_executable_batch_size"},
     .job = {"/accelerate/accelerator.py", "backward"}},
    {ON(ACTIVATIONS),
     {"halve the batch until it fits",
      "in training, recompute activations: model.gradient_checkpointing_enable()",
      "if this pass does not train, run it under `with torch.no_grad():`"},
     .in = {"/transformers/models/"}},
    {0},
};
