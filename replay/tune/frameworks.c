#include "replay/tune/frameworks.h"

#include "lib/text.h"

const struct tuning tunings[FRAMEWORK_COUNT] = {
    [FRAMEWORK_PYTORCH] =
        {
            .options = {{"caching"},
                        {"expandable", .has_conflicts = true},
                        {"async", .has_conflicts = true},
                        {"rmm-pool", OBJECTION_FRAMEWORK},
                        {"rmm-arena", OBJECTION_FRAMEWORK},
                        {"direct", OBJECTION_NO_POOL}},
            .can_cap = true,
            .can_release = true,
            .oldest_release = 201,
            .asks_largest_block = true,
            .backend_variables = {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"},
        },
    [FRAMEWORK_CUPY] =
        {
            .options = {{"cupy"},
                        {"async"},
                        {"rmm-pool", OBJECTION_FRAMEWORK},
                        {"rmm-arena", OBJECTION_FRAMEWORK},
                        {"direct", OBJECTION_NO_POOL}},
            .can_cap = true,
            .can_release = true,
        },
    [FRAMEWORK_DRIVER] = {.options = {{"async"}, {"direct", OBJECTION_NO_POOL}}, .can_release = true},
    [FRAMEWORK_JULIA] = {.options = {{"async"}, {"direct", OBJECTION_NO_POOL}},
                         .can_cap = true,
                         .can_release = true},
    [FRAMEWORK_RMM] = {.options = {{"rmm-pool"}, {"rmm-arena"}, {"async"}, {"direct", OBJECTION_NO_POOL}}},
    [FRAMEWORK_TENSORFLOW] = {.options = {{"bfc"}, {"async"}, {"direct", OBJECTION_NO_POOL}}},
    [FRAMEWORK_JAX] = {.options = {{"bfc"}, {"async"}, {"direct", OBJECTION_NO_POOL}}},
};

const struct tuning_option *tuning_option(enum framework_id framework, const char *strategy)
{
    for (const struct tuning_option *option = tunings[framework].options; option->strategy; option++)
        if (text_equal(option->strategy, strategy))
            return option;
    return NULL;
}
