// Memory ran out, and the job went on.
#include "report/findings/crowd.h"
#include "report/findings/holders.h"
#include "report/findings/verdict.h"

static bool detect(struct finding_context *context, void *evidence)
{
    const struct attempts *attempts = &context->gpu->attempts;
    const struct failure_group *last = NULL;
    uint64_t count = 0;
    FOR_EACH (group, attempts->groups) {
        if (!group->went_on || (context->explained[group->sort == FAILED_CALL] &&
                                (group->sort == FAILED_CALL || attempts->request->survived)))
            continue;
        count += group->count;
        last = !last || group->last_event > last->last_event ? group : last;
    }
    if (!last)
        return true;
    // Where a verdict stands above, these are its symptoms.
    bool recurs = attempts_keep_failing(attempts) && !context->explained[0];
    struct crowd crowd = last->sort == FAILED_REQUEST && attempts->request->survived
                             ? crowd_at_failure(context)
                             : (struct crowd){0};
    struct finding *finding = finding_add(
        context, recurs || crowd.count ? SEVERITY_WARNING : SEVERITY_NOTE, last->site, last->largest,
        "%s %s%s ran out of memory%s%s, and the job went on%s%s%s", count_text(count).text,
        last->sort == FAILED_REQUEST ? "request" : "call", count == 1 ? "" : "s",
        count > 1 && *site_suffix(context->catalog, last->site).text ? ", the last" : "",
        site_suffix(context->catalog, last->site).text, crowd.count ? "; other " : "",
        crowd.count ? crowd.members : "",
        crowd.count ? " did the same work at the same time"
        : recurs    ? "; they kept coming to the end, so some of its work was probably skipped"
                    : "");
    finding->of_failed_request = last->sort == FAILED_REQUEST;
    if (crowd.count) {
        say_crowd(crowd, finding);
        remedies_for(crowd.trouble, context->catalog, last->site, &finding->fixes);
    }
    if (!recurs || crowd.count)
        return true;
    const struct projection *projection = &context->gpu->projection;
    if (projection->from_earlier_step)
        FINDING_SAY(
            finding->evidence,
            "By a projection, %s needs %s in all, against %s. Its input is about %.1f times that of the one before.",
            verdict_step_text(context).text, size_text(projection->need).text,
            verdict_room_text(context).text, projection->scale);
    remedies_for(projection->scale > 1 ? TROUBLE_LARGE_INPUT : TROUBLE_TOO_MUCH, context->catalog, last->site,
                 &finding->fixes);
    return verdict_offer_limit(context, finding);
}

const struct finding_kind caught_oom_finding = {"caught-oom", .detect = detect, .needs = NEEDS_POOL};
