// One request is beyond the GPU by itself, which nearly always means a wrong shape.
#include "report/findings/verdict.h"
#include "trace/model/ggml.h"

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *failure = &context->gpu->failed_request;
    if (!context_is_open(context, failure))
        return true;
    const struct event *cause = &failure->cause;
    const struct catalog *catalog = context->catalog;
    const struct projection *projection = &context->gpu->projection;
    uint64_t total = catalog->gpus[context->gpu->gpu].total_bytes,
             limit = catalog->pools[cause->site->pool].limit;
    // A snapshot does not say how large the GPU is, and others may have held half of it.
    bool beyond_gpu = total ? cause->size > total
                            : cause->free_bytes != UNKNOWN_BYTES &&
                                  cause->size / 2 > projection->room + cause->free_bytes &&
                                  cause->size > 16 * GIB;
    // Where earlier steps made the same request smaller, the cause is this step's input.
    bool beyond_limit = limit && cause->size > limit && !projection->from_earlier_step;
    if ((!beyond_gpu && !beyond_limit) || site_makes_pool(cause->site) || site_in_llama(catalog, cause->site))
        return true;
    char bound[64] = "";
    text_append(bound, sizeof bound,
                !beyond_gpu ? "the pool's limit of %s"
                : total     ? "the whole GPU's %s"
                            : "the GPU",
                size_text(beyond_gpu ? total : limit).text);
    struct finding *finding =
        finding_add(context, SEVERITY_ERROR, cause->site, cause->size,
                    "one request for %s%s is larger than %s, so a shape is probably wrong",
                    size_text(cause->size).text, site_suffix(catalog, cause->site).text, bound);
    FINDING_SAY(finding->evidence, "No allocator setting helps, and neither does freeing anything else.");
    if (projection->from_earlier_step && projection->scale > 1)
        FINDING_SAY(finding->evidence, "The input of %s is about %.1f times that of the one before.",
                    verdict_step_text(context).text, projection->scale);
    verdict_close(context, finding);
    remedies_for(TROUBLE_OVERSIZED_REQUEST, catalog, cause->site, &finding->fixes);
    return beyond_gpu || verdict_offer_limit(context, finding);
}

const struct finding_kind oversized_request_finding = {"oversized-request", .detect = detect,
                                                       .needs = NEEDS_POOL};
