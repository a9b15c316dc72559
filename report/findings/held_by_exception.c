// A failed attempt's own tensors lived on into the retry. In Python an exception's traceback holds every
// frame that it passed, and with them their variables.
#include "report/findings/holders.h"
#include "report/findings/verdict.h"

static bool is_temporary_of(const struct failing_step *step, const struct failed_attempt *attempt,
                            const struct live_request *request)
{
    const struct site *failed = attempt->cause.site;
    return attempt != step->attempt && request->key >= attempt->range.start &&
           request->key < attempt->cause.number &&
           call_site_of(step->tree, request->site)->activity <= ACTIVITY_FORWARD &&
           (failed->backward || request->site->thread == failed->thread);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *failure = &context->gpu->failed_request;
    const struct failing_step *step = &context->gpu->failing_step;
    const struct projection *projection = &context->gpu->projection;
    const struct failed_attempt *kept = context->gpu->attempts.kept, *worst = NULL;
    if (!context_is_open(context, failure) || failure->attempt == kept)
        return true;
    struct held_line *lines = NULL;
    uint64_t held = 0, most = 0;
    FOR_EACH (attempt, kept) {
        uint64_t own = 0;
        for (ptrdiff_t i = 0; i < hmlen(step->live); i++) {
            if (!is_temporary_of(step, attempt, &step->live[i]))
                continue;
            own += step->live[i].size;
            held_lines_add(&lines, step->live[i].site, (struct holding){step->live[i].size, 1});
        }
        worst = own > most ? attempt : worst;
        most = MAX(most, own);
        held += own;
    }
    held_lines_rank(&lines, context->catalog);
    // The same work again would have failed as the first attempt did.
    uint64_t retry = step->sizes[failure->attempt - kept - 1].next;
    bool smaller = worst && retry && retry < step->sizes[worst - kept].first;
    uint64_t need = projection_known_need(projection);
    if (worst && (smaller || projection->from_earlier_step) && held >= projection->room / 5 &&
        sub_saturating(need, held) <= projection->room) {
        const struct catalog *catalog = context->catalog;
        struct finding *finding = finding_add(
            context, SEVERITY_ERROR, worst->cause.site, held,
            "the retry ran out of memory because %s of the attempt that failed%s was still live, as an exception's traceback keeps it",
            size_text(held).text, site_suffix(catalog, worst->cause.site).text);
        if (smaller)
            FINDING_SAY(finding->evidence,
                        "The retry's input was %.0f%% of that attempt's, but it had only %s to work in.",
                        100.0 * (double)retry / (double)step->sizes[worst - kept].first,
                        size_text(sub_saturating(projection->room, held)).text);
        say_held_lines(catalog, "Still live from before", lines, finding);
        verdict_close(context, finding);
        say_keeper(context, keeper_of_kind(context, HOLDER_EXCEPTION), NULL, finding);
        if (!finding->fixes) {
            FINDING_SAY(
                finding->fixes,
                "retry after the `except` block has ended: set a flag in it, and keep no reference to the exception");
            FINDING_SAY(
                finding->fixes,
                "in a notebook, first run a cell with `1/0`, which replaces the last error, and then gc.collect()");
        }
    }
    arrfree(lines);
    return true;
}

const struct finding_kind held_by_exception_finding = {"held-by-exception", .detect = detect,
                                                       .needs = NEEDS_REQUESTS};
