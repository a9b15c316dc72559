// A failure that nothing else explains: what was live did not leave room, under any allocator.
#include "report/findings/findings.h"

static void say_outside(const struct catalog *catalog, const struct ledger *ledger, struct finding *finding)
{
    char list[512] = "";
    int named = 0;
    FOR_EACH (account, ledger->accounts)
        if (account->owner != OWNER_POOL && account->bytes >= (int64_t)(64 * MIB) && named++ < 4)
            text_append(list, sizeof list, "%s%s %s", *list ? ", " : "", account_title(account, catalog),
                        size_text((uint64_t)account->bytes).text);
    if (ledger->others_bytes)
        text_append(list, sizeof list, "%sother processes %s", *list ? ", " : "",
                    size_text(ledger->others_bytes).text);
    if (*list)
        FINDING_SAY(finding->evidence, "Outside the pool: %s.", list);
}

static void offer_fixes(const struct failure *failure, const struct pool *pool, struct finding *finding)
{
    if (pool->opaque && text_equal(pool->name, POOL_JAX))
        FINDING_SAY(
            finding->fixes,
            "see which lines hold the pool, and whether it is fragmented: gpumem record --jax-requests");
    if (!pool_shows_segments(pool))
        FINDING_SAY(
            finding->fixes,
            "a log shows neither the pool's size nor the GPU's: try them with gpumem tune --capacity=SIZE");
    if (!failure->moment.ledger.checks && !failure->moment.pools)
        FINDING_SAY(
            finding->fixes,
            "this process held nothing yet, so others fill the GPU: see nvidia-smi, or set CUDA_VISIBLE_DEVICES");
    else if (!site_makes_pool(failure->cause.site) || !finding->fixes)
        FINDING_SAY(finding->fixes,
                    "keep less live at once: shrink the batch or the largest holders, or use a larger GPU");
}

static bool explain(struct finding_context *context, const struct failure *failure)
{
    if (!context_is_open(context, failure))
        return true;
    const struct catalog *catalog = context->catalog;
    const struct event *cause = &failure->cause;
    const struct site *site = failure_site(failure);
    const struct pool *pool = &catalog->pools[site->pool];
    const struct pool_state *own = moment_pool(&failure->moment, site->pool);
    // RMM and JAX take their limit as one of their settings.
    uint64_t larger = 0;
    if (own && site->kind == KIND_REQUEST && pool_is_sized_once(pool) &&
        !pool_size_larger(context, cause, own, &larger))
        return false;
    bool limited = pool->limit && cause->free_bytes != UNKNOWN_BYTES && cause->free_bytes > cause->size;

    struct line_text status = failure_status(failure);
    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, site, cause->size, "out of memory%s%s: %s%s%s failed%s%s",
        *status.text ? ", reported as " : "", status.text, site_action(site), cause->size ? " for " : "",
        cause->size ? size_text(cause->size).text : "", site_suffix(catalog, site).text,
        site_makes_pool(site)           ? ", since RMM's initial size is more than was free"
        : larger && own->level.reserved ? ", since the pool may not grow enough"
        : larger || pool->opaque || !pool_shows_segments(pool) ? ""
                                                               : ", and no allocator setting makes room");
    if (cause->free_bytes != UNKNOWN_BYTES)
        FINDING_SAY(finding->evidence, "The GPU had %s free%s%s.", size_text(cause->free_bytes).text,
                    limited ? ", but the pool was limited to " : "",
                    limited ? size_text(pool->limit).text : "");
    FOR_EACH (state, failure->moment.pools) {
        if (!catalog_pool_counts(catalog, state->pool))
            continue;
        say_pool_state(catalog, state, finding);
        say_held_lines(catalog, "Largest holders", state->lines, finding);
    }
    say_outside(catalog, &failure->moment.ledger, finding);
    if (larger)
        pool_size_offer(context, site->pool, larger, finding);
    else if (limited)
        FINDING_SAY(finding->fixes, "raise the pool's limit");
    pool_size_offer_first(cause, finding);
    offer_fixes(failure, pool, finding);
    return true;
}

static bool detect(struct finding_context *context, void *evidence)
{
    return explain(context, &context->gpu->failed_request) && explain(context, &context->gpu->starved_call);
}

const struct finding_kind out_of_capacity_finding = {"out-of-capacity", .detect = detect};
