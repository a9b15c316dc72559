#include "report/remedies/llama.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

enum {
    CONTEXT_GRAIN = 256, // llama.cpp rounds a context up to this
    DEFAULT_MICRO_BATCH = 512,
};

// Of a cache in 16 bits.
#define QUANTIZED_SHARE (8.5 / 16)

#define SAY(fixes, ...) arrput(*(fixes), heap_format(__VA_ARGS__))

// A setting as its programs take it, and as llama-cpp-python does.
struct setting {
    const char *flag, *long_flag, *keyword;
};

static const struct setting context_size = {"-c", "--ctx-size", "n_ctx"},
                            micro_batch = {"-ub", "--ubatch-size", "n_ubatch"},
                            gpu_layers = {"-ngl", "--n-gpu-layers", "n_gpu_layers"},
                            flash_attention = {"-fa", "--flash-attn", "flash_attn"},
                            key_type = {"-ctk", "--cache-type-k", "type_k"};

struct job {
    const char *command;
    bool python;
};

// What follows the flag's last mention in the command, or null.
static const char *value_of(struct job job, struct setting setting)
{
    const char *value = NULL;
    for (const char *word = job.python ? NULL : job.command; word && (word = strchr(word, ' '));) {
        word++;
        size_t length = strcspn(word, " ");
        const char *names[] = {setting.flag, setting.long_flag};
        for (size_t i = 0; word[length] && i < COUNT_OF(names); i++)
            if (length == strlen(names[i]) && text_starts(word, names[i]))
                value = word + length + 1;
    }
    return value;
}

// 0 where the command gives none, or a list of them.
static uint64_t number_of(struct job job, struct setting setting)
{
    const char *value = value_of(job, setting);
    char *end = NULL;
    uint64_t number = value && isdigit((unsigned char)*value) ? strtoull(value, &end, 10) : 0;
    return number && number <= UINT32_MAX && (!*end || *end == ' ') ? number : 0;
}

static const char *name_of(struct job job, struct setting setting)
{
    return job.python ? setting.keyword : setting.long_flag;
}

static bool lacks_flash_attention(struct job job)
{
    const char *value = value_of(job, flash_attention);
    return job.python || text_starts(value, "off") || text_starts(value, "0");
}

static const char *with_flash_attention(struct job job)
{
    return job.python ? "flash_attn=True" : "--flash-attn on";
}

// Printed with two digits, it must not come out larger.
static double rounded_down(double share)
{
    double scale = 100;
    while (share > 0 && share * scale < 10)
        scale *= 10;
    return (double)(uint64_t)(share * scale) / scale;
}

static void shrink_cache(struct job job, double share, char ***fixes)
{
    // The compute buffers grow with the context too, and under these settings as fast as the cache does.
    char batch[32] = "", also[64] = "";
    if (number_of(job, micro_batch) > DEFAULT_MICRO_BATCH)
        text_append(batch, sizeof batch, " --ubatch-size %d", DEFAULT_MICRO_BATCH);
    uint64_t tokens = round_down((uint64_t)((double)number_of(job, context_size) * share), CONTEXT_GRAIN);
    if (lacks_flash_attention(job))
        text_append(also, sizeof also, " %s", with_flash_attention(job));
    text_append(also, sizeof also, "%s", batch);
    if (tokens)
        SAY(fixes, "shorten the context: --ctx-size %" PRIu64 "%s", tokens, also);
    else
        SAY(fixes, "shorten the context: set %s to at most %g of the n_ctx in its log%s%s",
            name_of(job, context_size), rounded_down(share), *also ? ", with" : "", also);
    if (share >= QUANTIZED_SHARE && !value_of(job, key_type))
        SAY(fixes, "halve the cache by quantizing it: %s %s%s",
            job.python ? "type_k=8, type_v=8," : "--cache-type-k q8_0 --cache-type-v q8_0",
            with_flash_attention(job), batch);
    SAY(fixes, "keep the cache in host memory, which is slower: %s%s",
        job.python ? "offload_kqv=False," : "--no-kv-offload", also);
}

static void shrink_compute(struct job job, double share, char ***fixes)
{
    // The scratch pool grows with the batch too, and may be still to come.
    share *= 2.0 / 3;
    uint64_t now = number_of(job, micro_batch), tokens = 1;
    while ((double)tokens * 2 <= (double)(now ? now : DEFAULT_MICRO_BATCH) * share)
        tokens *= 2;
    if (job.python)
        SAY(fixes, "take fewer tokens at once: set n_ubatch to at most %g of that in its log",
            rounded_down(share));
    else
        SAY(fixes, "take fewer tokens at once: --ubatch-size %" PRIu64, tokens);
    if (lacks_flash_attention(job))
        SAY(fixes, "do without the matrix of attention scores: %s", with_flash_attention(job));
}

static void shrink_weights(struct job job, double share, char ***fixes)
{
    uint64_t layers = number_of(job, gpu_layers);
    // People write 99 or more for all of them.
    if (layers && layers < 99)
        SAY(fixes,
            "leave more layers on the host: set --n-gpu-layers to at most %" PRIu64
            ", and to at most %g of the n_layer in its log",
            (uint64_t)((double)layers * share), rounded_down(share));
    else
        SAY(fixes, "leave some layers on the host: set %s to at most %g of the n_layer in its log",
            name_of(job, gpu_layers), rounded_down(share));
    if (value_of(job, gpu_layers))
        SAY(fixes,
            "in a build that has --fit, let llama.cpp choose: leave out --n-gpu-layers, and pass --fit on");
    if (!job.python)
        SAY(fixes, "for a mixture of experts, keep the experts on the host instead: --cpu-moe");
    SAY(fixes, "use a smaller quantization of the model, or one more GPU");
}

void llama_remedies(const struct catalog *catalog, const struct site *site, enum tensor_role role,
                    double share, double weights_share, char ***fixes)
{
    struct job job = {catalog->processes[site->process].command, site->stack};
    ptrdiff_t first = arrlen(*fixes);
    (role == GGML_WEIGHTS ? shrink_weights
     : role == GGML_CACHE ? shrink_cache
                          : shrink_compute)(job, share, fixes);
    for (ptrdiff_t i = first; role != GGML_WEIGHTS && weights_share < 1 && i < arrlen(*fixes); i++) {
        char *alone = (*fixes)[i];
        (*fixes)[i] = heap_format("%s; and set %s to at most %g of the layers that its log says it offloaded",
                                  alone, name_of(job, gpu_layers), rounded_down(weights_share));
        free(alone);
    }
}
