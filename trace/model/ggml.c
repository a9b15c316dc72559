#include "trace/model/ggml.h"

#include "lib/array.h"
#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/lines.h"

// By how a function's name starts. The innermost frame with a row decides.
static const struct {
    const char *function;
    enum tensor_role role;
} rows[] = {
    {"ggml_cuda_pool_", GGML_SCRATCH},
    {"ggml_gallocr_", GGML_COMPUTE},
    {"ggml_backend_sched_reserve", GGML_COMPUTE},
    {"ggml_backend_sched_alloc", GGML_COMPUTE},
    {"llama_kv_cache", GGML_CACHE},
    {"llama_memory_", GGML_CACHE}, // a recurrent model's state
    {"llama_model::create_memory", GGML_CACHE},
    {"llama_model_load", GGML_WEIGHTS},
    {"llama_load_model", GGML_WEIGHTS},
    {"llama_model::load_tensors", GGML_WEIGHTS},
    {"llama_adapter_", GGML_WEIGHTS},
    {"clip_model_loader::load_tensors", GGML_WEIGHTS},
};

enum tensor_role ggml_role_of(const struct catalog *catalog, const struct site *site)
{
    row_id stack = kind_fills_pools(site->kind) && !site->library ? site->native_stack : 0;
    for (; stack; stack = catalog->stacks[stack].caller)
        for (size_t i = 0; i < COUNT_OF(rows); i++)
            if (text_starts(catalog->frames[catalog->stacks[stack].frame].function, rows[i].function))
                return rows[i].role;
    return ROLE_OTHER;
}

const char *ggml_role_title(enum tensor_role role)
{
    static const char *const titles[ROLE_COUNT] = {[GGML_WEIGHTS] = "weights",
                                                   [GGML_CACHE] = "key-value cache",
                                                   [GGML_COMPUTE] = "compute buffers",
                                                   [GGML_SCRATCH] = "scratch pool"};
    return titles[role] ? titles[role] : role_name(role);
}

bool frame_is_ggmls(const struct frame *frame)
{
    return frame->module &&
           (text_starts(path_name(frame->module), "libggml") || text_starts(frame->function, "ggml_"));
}

bool frame_is_llamas(const struct frame *frame)
{
    static const char *const binaries[] = {
        "libllama",         "libmtmd",    "llama-cli",        "llama-server",    "llama-bench",
        "llama-completion", "llama-mtmd", "llama-perplexity", "llama-embedding", NULL};
    return frame->module &&
           (text_starts_any(path_name(frame->module), binaries) || text_starts(frame->function, "llama_"));
}

bool site_in_ggml(const struct catalog *catalog, const struct site *site)
{
    return stack_has(catalog, site->native_stack, frame_is_ggmls);
}

bool site_in_llama(const struct catalog *catalog, const struct site *site)
{
    return site_in_ggml(catalog, site) && stack_has(catalog, site->native_stack, frame_is_llamas);
}

bool catalog_has_ggml(const struct catalog *catalog)
{
    FOR_EACH (frame, catalog->frames)
        if (frame_is_ggmls(frame))
            return true;
    return false;
}
