#include "report/remedies/troubles.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "report/remedies/table.h"
#include "report/remedies/troubles/advice.h"
#include "trace/model/julia.h"

enum language {
    ANY_LANGUAGE,
    PYTHON,
    JULIA,
    NATIVE,
};

// Who is told what. A library comes before the framework that it is built on.
static const struct audience {
    const struct advice *rows;
    enum framework_id framework; // FRAMEWORK_NONE for any
    enum language language;
} audiences[] = {
    {vllm_advice, FRAMEWORK_PYTORCH, PYTHON},
    {lightning_advice, FRAMEWORK_PYTORCH, PYTHON},
    {hugging_face_advice, FRAMEWORK_PYTORCH, PYTHON},
    {pytorch_advice, FRAMEWORK_PYTORCH, PYTHON},
    {libtorch_advice, FRAMEWORK_PYTORCH, NATIVE},
    {cupy_advice, FRAMEWORK_CUPY},
    {jax_advice, FRAMEWORK_JAX},
    {tensorflow_advice, FRAMEWORK_TENSORFLOW},
    {rmm_advice, FRAMEWORK_RMM, PYTHON},
    {librmm_advice, FRAMEWORK_RMM, NATIVE},
    {julia_advice, .language = JULIA},
    {cuda_advice, FRAMEWORK_NONE, NATIVE},
    {general_advice},
};

static bool is_at(const struct frame *frame, struct place place)
{
    return text_has(frame->module ? frame->module : frame->file, place.file) &&
           (!place.function || text_starts(frame->function, place.function));
}

static bool passes(const struct catalog *catalog, const struct site *site, struct place place)
{
    const row_id stacks[] = {site->forward_stack, site->stack, site->native_stack};
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        for (row_id stack = stacks[i]; stack; stack = catalog->stacks[stack].caller)
            if (is_at(&catalog->frames[catalog->stacks[stack].frame], place))
                return true;
    return false;
}

static bool job_passes(const struct catalog *catalog, struct place place)
{
    FOR_EACH (frame, catalog->frames)
        if (is_at(frame, place))
            return true;
    return false;
}

// What lies in no pool, such as a plan, goes with one of its process's pools: if possible, one whose
// framework is on its stack.
static enum framework_id framework_of(const struct catalog *catalog, const struct site *site)
{
    enum framework_id client = remedies_client(catalog, site);
    if (client)
        return client;
    if (site->pool)
        return catalog->pools[site->pool].framework;
    enum framework_id found = FRAMEWORK_DRIVER;
    FOR_EACH (pool, catalog->pools) {
        const char *package = pool_framework(pool)->package;
        if (!package || catalog->gpus[pool->gpu].process != site->process)
            continue;
        char folder[32] = "";
        text_append(folder, sizeof folder, "/%s/", package);
        if (found == FRAMEWORK_DRIVER || passes(catalog, site, (struct place){folder}))
            found = pool->framework;
    }
    return found;
}

// A Python program has native threads too. With no stacks at all, only a snapshot is known to be Python's.
static enum language language_of(const struct catalog *catalog, const struct site *culprit,
                                 enum framework_id framework)
{
    if (framework == FRAMEWORK_JULIA || (!culprit->pool && process_runs_julia(catalog, culprit->process)))
        return JULIA;
    FOR_EACH (site, catalog->sites)
        if (site->process == culprit->process && site->stack)
            return PYTHON;
    return culprit->native_stack ? NATIVE : framework == FRAMEWORK_PYTORCH ? PYTHON : ANY_LANGUAGE;
}

static bool has_release(const struct catalog *catalog, row_id process, struct release release)
{
    const char *version = catalog_fact(catalog, process, FACT_PACKAGE, release.package);
    return version && strverscmp(version, release.version) >= 0;
}

static bool fits(const struct advice *row, const struct catalog *catalog, const struct site *culprit)
{
    return (!row->kind || row->kind == culprit->kind) &&
           (!row->library || text_equal(row->library, culprit->library)) &&
           (!row->in.file || passes(catalog, culprit, row->in)) &&
           (!row->job.file || job_passes(catalog, row->job)) &&
           (!row->since.package || has_release(catalog, culprit->process, row->since));
}

static const struct advice *advice_for(enum trouble trouble, const struct catalog *catalog,
                                       const struct site *culprit)
{
    enum framework_id framework = framework_of(catalog, culprit);
    enum language language = language_of(catalog, culprit, framework);
    for (const struct audience *audience = audiences; audience < audiences + COUNT_OF(audiences);
         audience++) {
        if ((audience->framework && audience->framework != framework) ||
            (audience->language && audience->language != language))
            continue;
        for (const struct advice *row = audience->rows; row->troubles; row++)
            if (row->troubles & 1U << trouble && fits(row, catalog, culprit))
                return row;
    }
    return NULL;
}

void remedies_for(enum trouble trouble, const struct catalog *catalog, const struct site *culprit,
                  char ***fixes)
{
    const struct advice *advice = advice_for(trouble, catalog, culprit ? culprit : catalog->sites);
    for (size_t i = 0; advice && i < COUNT_OF(advice->fixes) && advice->fixes[i]; i++)
        arrput(*fixes, heap_copy(advice->fixes[i]));
}
