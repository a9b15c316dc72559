#include "report/findings/garbage.h"

#include "report/remedies/troubles.h"

#define WORTHWHILE (256 * MIB)

static void say_collected(struct finding_context *context, const struct garbage *garbage)
{
    const struct collection *largest = &garbage->largest;
    // That is how Julia works, and it costs little until memory runs out.
    struct finding *finding = finding_add(
        context, garbage->retried_requests > 1 ? SEVERITY_WARNING : SEVERITY_NOTE, largest->largest,
        largest->freed,
        "%s of dropped arrays, most made%s, waited for Julia's garbage collector, beside %s that was in use",
        size_text(largest->freed).text, site_suffix(context->catalog, largest->largest).text,
        size_text(largest->left).text);
    if (garbage->retried_requests)
        FINDING_SAY(
            finding->evidence,
            "Memory ran out %s time%s, and CUDA.jl waited for the GPU, collected and tried again. That is slow.",
            count_text(garbage->retried_requests).text, garbage->retried_requests == 1 ? "" : "s");
    remedies_for(TROUBLE_DEFERRED_FREES, context->catalog, largest->largest, &finding->fixes);
}

static void say_uncollected(struct finding_context *context, const struct uncollected *uncollected)
{
    struct finding *finding = finding_add(
        context, SEVERITY_NOTE, uncollected->largest, uncollected->bytes,
        "%s of arrays, most made%s, piled up with no full collection to show whether they were dropped or kept",
        size_text(uncollected->bytes).text, site_suffix(context->catalog, uncollected->largest).text);
    FINDING_SAY(finding->evidence, "Julia frees a dropped array only when its garbage collector runs.");
    FINDING_SAY(finding->fixes, "to tell garbage from a leak, call GC.gc() after each step and record again");
    remedies_for(TROUBLE_DEFERRED_FREES, context->catalog, uncollected->largest, &finding->fixes);
}

void garbage_explain(struct finding_context *context)
{
    const struct garbage *garbage = &context->gpu->growths.garbage;
    const struct uncollected *uncollected = &context->gpu->growths.uncollected;
    // CUDA.jl has collected all of it before it gives up.
    if (attempts_first_fatal(&context->gpu->attempts))
        return;
    if (garbage->largest.freed >= MAX(WORTHWHILE, garbage->largest.left / 2))
        say_collected(context, garbage);
    if (uncollected->bytes >= WORTHWHILE)
        say_uncollected(context, uncollected);
}
