// One step was far larger than all those before it.
#include "report/findings/verdict.h"

#define FAR_LARGER 1.5
// A single earlier step may have been the odd one itself.
#define FAR_LARGER_THAN_ONE 3.0

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *failure = &context->gpu->failed_request;
    const struct failing_step *step = &context->gpu->failing_step;
    const struct projection *projection = &context->gpu->projection;
    if (!context_is_open(context, failure) || !projection->from_earlier_step)
        return true;
    uint64_t own = sub_saturating(projection->need, step->now.base),
             usual = sub_saturating(step->earlier_peak, step->now.base);
    double factor = step->before[1].moves ? FAR_LARGER : FAR_LARGER_THAN_ONE;
    if (!usual || (double)own < factor * (double)usual || projection->scale < factor)
        return true;
    const struct loop *loop = failure->attempt->loop;
    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, failure->cause.site, projection->need,
        "out of memory in one unusually large %s: %s has an input about %.1f times that of the one before, and %s %s failed%s",
        unit_name(loop->unit, 1), verdict_step_text(context).text, projection->scale,
        loop->unit == UNIT_REQUEST ? "an allocation of" : "a request for",
        size_text(failure->cause.size).text, site_suffix(context->catalog, failure->cause.site).text);
    FINDING_SAY(finding->evidence,
                "By a projection it needs %s in all, against %s. No earlier %s had more than %s live.",
                size_text(projection->need).text, verdict_room_text(context).text, unit_name(loop->unit, 1),
                size_text(step->earlier_peak).text);
    if (!verdict_say_settings(context, finding))
        return false;
    verdict_close(context, finding);
    remedies_for(TROUBLE_LARGE_INPUT, context->catalog, failure->cause.site, &finding->fixes);
    return verdict_offer_limit(context, finding);
}

const struct finding_kind outlier_step_finding = {"outlier-step", .detect = detect, .needs = NEEDS_REQUESTS};
