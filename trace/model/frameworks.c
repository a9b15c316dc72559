#include "trace/model/frameworks.h"

#include "lib/text.h"

#define READ_PYTHONPATH "let Python read PYTHONPATH: do not start it with -E, -I or -S"

static const char *rmm_strategy(const char *settings)
{
    return text_has(settings, "arena_size") ? "rmm-arena" : "rmm-pool";
}

const struct framework frameworks[FRAMEWORK_COUNT] = {
    [FRAMEWORK_NONE] = {.strategy = "direct"},
    [FRAMEWORK_PYTORCH] =
        {
            .name = POOL_PYTORCH,
            .title = "PyTorch",
            .pool_title = "PyTorch's pool",
            .package = "torch",
            .newest_release = 216,
            .strategy = "caching",
            .mapping_strategy = "expandable",
            .seen = "every tensor, with its Python stack",
            .unseen_fix = "use PyTorch 2.1 or later, and the newest gpumem",
            .shared_settings = true,
            .shows_training = true,
        },
    [FRAMEWORK_CUPY] =
        {
            .name = POOL_CUPY,
            .title = "CuPy",
            .pool_title = "CuPy's pool",
            .package = "cupy",
            .newest_release = 1402,
            .strategy = "cupy",
            .seen = "every array, with its Python stack",
            .unseen_fix = READ_PYTHONPATH,
        },
    [FRAMEWORK_DRIVER] =
        {
            .name = POOL_DRIVER,
            .pool_title = "The program's own allocations",
            .strategy = "direct",
            .is_driver = true,
        },
    [FRAMEWORK_JULIA] =
        {
            .name = POOL_JULIA,
            .pool_title = "Julia's pool",
            .strategy = "async",
            .is_driver = true,
        },
    [FRAMEWORK_RMM] =
        {
            .name = POOL_RMM,
            .title = "RMM",
            .pool_title = "RMM's pool",
            .package = "rmm",
            .newest_release = 2610,
            .strategy = "rmm-pool",
            .strategy_for = rmm_strategy,
            .seen = "every request to its pools and arenas",
            .unseen_fix = READ_PYTHONPATH,
            .sized_once = true,
            .settings_for_life = true,
            .frees_on_stream = true,
            .logs_requests = true,
        },
    [FRAMEWORK_JAX] =
        {
            .name = POOL_JAX,
            .title = "JAX",
            .pool_title = "JAX's pool",
            .package = "jax",
            .newest_release = 12,
            .strategy = "bfc",
            .seen = "its pool's totals, and every request with record --jax-requests",
            .unseen_fix = READ_PYTHONPATH,
            .requests_flag = "jax-requests",
            .requests_variable = "GPUMEM_JAX_REQUESTS",
            .asks_in_bursts = true,
            .sized_once = true,
        },
    [FRAMEWORK_TENSORFLOW] =
        {
            .name = POOL_TENSORFLOW,
            .title = "TensorFlow",
            .pool_title = "TensorFlow's pool",
            .package = "tensorflow",
            .newest_release = 222,
            .strategy = "bfc",
            .seen = "every tensor, with its Python stack",
            .unseen_fix = "use TensorFlow 2.18 or later, and the newest gpumem",
            .runs_graphs = true,
            .sized_once = true,
        },
};

enum framework_id framework_named(const char *name)
{
    enum framework_id id = FRAMEWORK_COUNT - 1;
    while (id && !text_equal(frameworks[id].name, name))
        id--;
    return id;
}
