// llama.cpp takes its weights, then its cache, then its compute buffers, and its scratch as it runs. The one
// that fails is only the last of them.
#include "report/findings/llama.h"

#include "report/remedies/llama.h"
#include "trace/model/failures.h"

static const enum tensor_role in_order[] = {GGML_WEIGHTS, GGML_CACHE, GGML_COMPUTE, GGML_SCRATCH};

// A guess at what the job would have gone on to take. The earlier it failed, the more that is.
static uint64_t still_to_come(enum tensor_role failed, uint64_t room)
{
    return MAX(room / (failed == GGML_WEIGHTS ? 5 : failed == GGML_CACHE ? 8 : 16), MIN(512 * MIB, room / 4));
}

// That a buffer is worth keeping.
static uint64_t least_of(uint64_t bytes)
{
    return MIN(bytes / 8, 512 * MIB);
}

static double share_left(uint64_t bytes, uint64_t taken)
{
    return bytes ? (double)sub_saturating(bytes, taken) / (double)bytes : 1;
}

// A shorter context or a smaller batch costs less than layers on the host, so long as enough of it is left.
static enum tensor_role culprit_of(const uint64_t *bytes, uint64_t excess)
{
    enum tensor_role larger = bytes[GGML_CACHE] >= bytes[GGML_COMPUTE] ? GGML_CACHE : GGML_COMPUTE;
    uint64_t left = sub_saturating(bytes[larger], excess);
    return left > least_of(bytes[larger]) || bytes[larger] > bytes[GGML_WEIGHTS] ? larger : GGML_WEIGHTS;
}

static void say_buffers(const uint64_t *bytes, struct finding *finding)
{
    char list[256] = "";
    for (size_t i = 0; i < COUNT_OF(in_order); i++)
        if (bytes[in_order[i]])
            text_append(list, sizeof list, "%s%s %s", *list ? ", " : "", ggml_role_title(in_order[i]),
                        size_text(bytes[in_order[i]]).text);
    FINDING_SAY(finding->evidence, "With what it failed to get, it had asked for: %s.", list);
}

bool llama_explain(struct finding_context *context, const struct failure *failure)
{
    const struct catalog *catalog = context->catalog;
    const struct event *cause = &failure->cause;
    enum tensor_role failed = ggml_role_of(catalog, cause->site);
    uint64_t bytes[ROLE_COUNT] = {0}, held = 0, need = outside_oom_need(cause);
    FOR_EACH (state, failure->moment.pools)
        for (size_t i = 0; i < COUNT_OF(in_order); i++) {
            bytes[in_order[i]] += state->ggml_bytes[in_order[i]];
            held += state->ggml_bytes[in_order[i]];
        }
    if (!site_in_llama(catalog, cause->site) || cause->free_bytes == UNKNOWN_BYTES || (!held && !failed))
        return false;
    bytes[failed] += need;
    uint64_t spare = still_to_come(failed, held + cause->free_bytes),
             excess = sub_saturating(need, cause->free_bytes) + spare;
    enum tensor_role culprit = culprit_of(bytes, excess);
    const struct site *site = failure_site(failure);
    struct line_text status = failure_status(failure), straw = {""};
    if (failed != culprit)
        text_append(straw.text, sizeof straw.text, " for %s%s", failed ? "the " : "",
                    failed ? ggml_role_title(failed) : site_action(site));
    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, site, cause->size, "out of memory%s%s: llama.cpp's %s of %s %s%s %s%s",
        failed ? "" : ", reported as ", failed ? "" : status.text, ggml_role_title(culprit),
        size_text(bytes[culprit]).text, *straw.text ? "left" : "did", *straw.text ? " no" : " not",
        *straw.text ? "room" : "fit", straw.text);
    context_close(context, failure, finding);
    say_buffers(bytes, finding);
    FINDING_SAY(finding->evidence, "%s%s%s failed%s, with %s free.", site_action(site),
                cause->size ? " for " : "", cause->size ? size_text(cause->size).text : "",
                site_suffix(catalog, site).text, size_text(cause->free_bytes).text);
    if (failure->moment.ledger.others_bytes >= 64 * MIB)
        FINDING_SAY(finding->evidence, "Other processes held %s.",
                    size_text(failure->moment.ledger.others_bytes).text);
    FINDING_SAY(finding->evidence, "The fixes leave %s for what it had yet to take, which is a guess.",
                size_text(spare).text);
    // Where no one buffer can give it all up, the weights make up the rest.
    uint64_t from_culprit = MIN(excess, bytes[culprit] - least_of(bytes[culprit]));
    llama_remedies(catalog, site, culprit, share_left(bytes[culprit], from_culprit),
                   share_left(bytes[GGML_WEIGHTS], excess - from_culprit), &finding->fixes);
    return true;
}
