// IPython keeps each result that a cell has shown, and the frames of the last error, though no variable of
// the user's does.
#include "report/findings/holders.h"
#include "report/findings/verdict.h"

// Then the last error is that failure, and `held-by-exception` has judged whether the retry would have
// fitted.
static bool is_retry(const struct finding_context *context, const struct failed_attempt *attempt)
{
    return attempt != context->gpu->attempts.kept && !attempt[-1].survived;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *failure = &context->gpu->failed_request;
    const struct contents *contents = context_is_open(context, failure) ? failed_contents(context) : NULL;
    // The results, and the error. The largest holder of each comes first.
    const struct holder_chain *holders[2] = {0};
    uint64_t bytes[2] = {0};
    FOR_EACH (each, contents ? contents->holders : NULL) {
        const struct holder_chain *holder = *each;
        bool error = holder->kind == HOLDER_EXCEPTION;
        // By the exit, the last error is this failure itself.
        if (!holder_is_notebooks(holder) ||
            (error && (is_retry(context, failure->attempt) ||
                       context->catalog->walks[holder->walk].reason == WALK_EXIT)))
            continue;
        holders[error] = holders[error] ? holders[error] : holder;
        bytes[error] += holder->bytes;
    }
    const struct projection *projection = &context->gpu->projection;
    uint64_t held = bytes[0] + bytes[1];
    if (!held || held < projection->room / 5 ||
        sub_saturating(projection_known_need(projection), held) > projection->room)
        return true;
    bool error = bytes[1] > bytes[0];
    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, failure->cause.site, held,
        "out of memory: the notebook still keeps %s of earlier cells, mostly in %s; a request for %s failed%s",
        size_text(held).text, error ? "the traceback of the last error" : "the results that `Out` holds",
        size_text(failure->cause.size).text, site_suffix(context->catalog, failure->cause.site).text);
    verdict_close(context, finding);
    if (bytes[!error] >= held / 10)
        say_keeper(context, (struct keeper){holders[!error]}, NULL, finding);
    say_keeper(context, (struct keeper){holders[error]}, NULL, finding);
    return true;
}

const struct finding_kind held_by_notebook_finding = {"held-by-notebook", .detect = detect,
                                                      .needs = NEEDS_REQUESTS};
