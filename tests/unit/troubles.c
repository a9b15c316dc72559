// A job hears of its own libraries only, and the first remedy is the one to paste.
#include "tests/unit/unit.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "report/remedies/troubles.h"

#define PACKAGES "/env/site-packages/"
#define TRAINER PACKAGES "transformers/trainer.py"

struct job {
    enum framework_id framework;
    struct frame frames[3]; // outermost first
    struct site site;       // it is in the pool unless it has a kind
    const char *package, *version;
};

struct said {
    char first[400], all[1200];
};

static struct said ask(enum trouble trouble, struct job job)
{
    struct catalog catalog;
    catalog_init(&catalog);
    arrput(catalog.gpus, ((struct gpu){.process = 1}));
    catalog_add_pool(&catalog, (struct pool){.gpu = 1, .framework = job.framework});
    if (job.package)
        catalog_add_fact(&catalog, (struct fact){1, FACT_PACKAGE, job.package, job.version});
    row_id depth = 0;
    for (const struct frame *frame = job.frames; depth < 3 && frame->file; frame++, depth++) {
        arrput(catalog.frames, *frame);
        arrput(catalog.stacks, ((struct stack){depth, depth + 1}));
    }
    *(job.frames->module ? &job.site.native_stack : &job.site.stack) = depth;
    job.site.process = 1;
    job.site.pool = !job.site.kind || job.framework == FRAMEWORK_DRIVER;
    arrput(catalog.sites, job.site);

    char **fixes = NULL;
    remedies_for(trouble, &catalog, &catalog.sites[1], &fixes);
    assert_in_range(arrlen(fixes), 1, 3);
    struct said said = {""};
    FOR_EACH (fix, fixes) {
        if (fix == fixes)
            text_append(said.first, sizeof said.first, "%s", *fix);
        text_append(said.all, sizeof said.all, "%s\n", *fix);
        free(*fix);
    }
    arrfree(fixes);
    catalog_free(&catalog);
    return said;
}

static void assert_first(enum trouble trouble, struct job job, const char *words)
{
    struct said said = ask(trouble, job);
    if (!text_has(said.first, words))
        fail_msg("'%s' does not say %s", said.first, words);
}

static struct job torch_in(const char *file, const char *function)
{
    return (struct job){FRAMEWORK_PYTORCH, {{"/job.py"}, {file, function}}};
}

static void assert_never(struct job job, const char *const *words)
{
    static const struct site sites[] = {
        {0}, {.kind = KIND_HANDLE, .library = "cuFFT"}, {.kind = KIND_PINNED}};
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        job.site = sites[i];
        for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++)
            if (text_has_any(ask(trouble, job).all, words))
                fail_msg("another library's advice: %s", ask(trouble, job).all);
    }
}

static void no_job_hears_of_other_libraries(void **state)
{
    // What is installed beside the job is not thereby in use.
    struct job job = {.frames = {{"/job.py"}}, .package = "transformers", .version = "5.0"};
    job.framework = FRAMEWORK_PYTORCH;
    assert_never(job, (const char *[]){"cupy", "jax", "Train", "from_pretrained", "--", "cudaFree", NULL});
    job.framework = FRAMEWORK_CUPY;
    assert_never(job, (const char *[]){"torch", ".cpu()", "detach", "jax", "cudaFree", NULL});
    job.framework = FRAMEWORK_JAX;
    assert_never(job, (const char *[]){"torch", ".cpu()", "detach", "cupy", "cudaFree", NULL});
    job.framework = FRAMEWORK_RMM;
    assert_never(job, (const char *[]){"torch", ".cpu()", "cupy", "cuDF", NULL});
    job.frames->module = "/solver";
    assert_never(job, (const char *[]){"torch", ".cpu()", "rmm.", "`del`", NULL});
    job.framework = FRAMEWORK_DRIVER;
    assert_never(job, (const char *[]){"torch", ".cpu()", "detach", "cupy", "jax", NULL});
    job.framework = FRAMEWORK_PYTORCH;
    assert_never(job, (const char *[]){"torch.", ".cpu()", "=False", NULL});
}

static void pytorch_gets_its_arguments(void **state)
{
    assert_first(TROUBLE_SECOND_COPY, torch_in(PACKAGES "torch/serialization.py", "load"),
                 "map_location=\"cpu\"");
    assert_first(TROUBLE_OPTIMIZER_TEMPORARIES,
                 torch_in(PACKAGES "torch/optim/adam.py", "_multi_tensor_adam"), "foreach=False");
    assert_first(TROUBLE_OPTIMIZER_TEMPORARIES,
                 torch_in(PACKAGES "torch/optim/adam.py", "_single_tensor_adam"), "fused=True");
    assert_false(
        text_has(ask(TROUBLE_OPTIMIZER_TEMPORARIES, torch_in(PACKAGES "torch/optim/rmsprop.py", "step")).all,
                 "fused"));
    assert_first(TROUBLE_KEPT_HANDLES, torch_in(PACKAGES "torch/_inductor/cudagraph_trees.py", "run"),
                 "a few shapes");
    assert_first(TROUBLE_KEPT_GRAPH, torch_in(NULL, NULL), "detach()");
    assert_first(TROUBLE_DEFERRED_FREES, torch_in(NULL, NULL), "record_stream");
    // A snapshot may have no stacks.
    assert_first(TROUBLE_LATER_PASS, (struct job){FRAMEWORK_PYTORCH}, "torch.no_grad()");
}

static void a_library_speaks_before_its_framework(void **state)
{
    assert_first(TROUBLE_GROWING_TENSOR, torch_in(TRAINER, "evaluation_loop"), "eval_accumulation_steps=1");
    assert_first(TROUBLE_GROWING_TENSOR, torch_in(TRAINER, "train"), "torch.cat");
    struct job job = torch_in(TRAINER, "train");
    assert_first(TROUBLE_ACTIVATIONS, job, "gradient_checkpointing=True");
    job.frames[2].file = PACKAGES "torch/utils/checkpoint.py";
    assert_false(text_has(ask(TROUBLE_ACTIVATIONS, job).all, "checkpoint"));
    assert_first(TROUBLE_KEPT_RESULTS, torch_in(PACKAGES "pytorch_lightning/loops/evaluation_loop.py", "run"),
                 "on_validation_epoch_end");
    assert_first(TROUBLE_ACTIVATIONS, torch_in(PACKAGES "vllm/v1/worker/gpu_worker.py", "run"),
                 "--gpu-memory-utilization");
}

static void what_lies_in_no_pool_goes_with_the_process(void **state)
{
    struct job job = {FRAMEWORK_PYTORCH, {{"/job.py"}}, {.kind = KIND_HANDLE, .library = "cuFFT"}};
    assert_first(TROUBLE_KEPT_HANDLES, job, "cufft_plan_cache.max_size = 8");
    job.framework = FRAMEWORK_CUPY;
    assert_first(TROUBLE_KEPT_HANDLES, job, "get_plan_cache()");
    job.framework = FRAMEWORK_DRIVER;
    job.frames->module = "/solver";
    assert_first(TROUBLE_KEPT_HANDLES, job, "cufftDestroy");
}

static void a_setting_is_named_only_where_the_release_has_it(void **state)
{
    static const char *const cases[][2] = {{"2.16.0+cu130", "pinned_max_round_threshold_mb"},
                                           {"2.13.0", "pinned_max_round_threshold_mb"},
                                           {"2.9.1", "_host_emptyCache"},
                                           {"2.4.0", "one buffer"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_first(
            TROUBLE_PINNED_CACHE,
            (struct job){FRAMEWORK_PYTORCH, {{"/job.py"}}, {.kind = KIND_PINNED}, "torch", cases[i][0]},
            cases[i][1]);
}

UNIT_TESTS(cmocka_unit_test(no_job_hears_of_other_libraries), cmocka_unit_test(pytorch_gets_its_arguments),
           cmocka_unit_test(a_library_speaks_before_its_framework),
           cmocka_unit_test(what_lies_in_no_pool_goes_with_the_process),
           cmocka_unit_test(a_setting_is_named_only_where_the_release_has_it))
