// Its package is lightning/pytorch or pytorch_lightning, so these paths start within it.
#include "report/remedies/troubles/advice.h"

#define EVALUATION "/loops/evaluation_loop.py"
#define STRATEGY "/strategies/strategy.py"

const struct advice lightning_advice[] = {
    {ON(KEPT_RESULTS) | ON(GROWING_TENSOR),
     {"keep the step's outputs on the host as x.cpu(), and clear their list in "
      "on_validation_epoch_end() or on_test_epoch_end()",
      "keep a running metric in their place, as self.log(name, value, on_epoch=True) does"},
     .in = {EVALUATION}},
    {ON(KEPT_RESULTS),
     {"return x.cpu() from predict_step()", "write predictions with a BasePredictionWriter, and call "
                                            "trainer.predict(return_predictions=False)"},
     .in = {"/loops/prediction_loop.py"}},
    {ON(KEPT_RESULTS) | ON(KEPT_GRAPH),
     {"keep what training_step() saves as x.detach().cpu(), and clear its list in "
      "on_train_epoch_end()",
      "keep a running metric in its place, as self.log(name, value, on_epoch=True) does"},
     .in = {STRATEGY, "training_step"}},
    // Evaluation runs without gradients already.
    {ON_FULL_STEP,
     {"halve the batch_size of the validation or test DataLoader until it fits"},
     .in = {EVALUATION}},
    {ON(ACTIVATIONS) | ON(TOO_MUCH),
     {"halve the DataLoader's batch_size until it fits; to train as before, double Trainer's "
      "accumulate_grad_batches each time",
      "compute in half the width: Trainer(precision=\"bf16-mixed\")"},
     .in = {STRATEGY, "training_step"}},
    {ON(SECOND_COPY),
     {"load the checkpoint on the host: load_from_checkpoint(path, map_location=\"cpu\")"},
     .in = {"/core/saving.py", "_load_from_checkpoint"}},
    {0},
};
