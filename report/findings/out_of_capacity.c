// A failure that nothing else explains: an ordinary step does not fit, under any allocator.
#include "report/findings/crowd.h"
#include "report/findings/holders.h"
#include "report/findings/llama.h"
#include "report/findings/savings.h"
#include "report/findings/shrink.h"
#include "report/findings/verdict.h"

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

// What fills the pool, and the site that stands for it.
struct filling {
    enum trouble trouble;
    struct part_total part;
    const char *words; // that go on with the size and the line; null where nothing stands out
};

// The request came from outside every training loop, after one had run.
static bool follows_training(const struct gpu_report *gpu, const struct site *site)
{
    const struct call_tree *tree = gpu->loops.search.tree;
    bool trained = false, within = site->backward;
    FOR_EACH (loop, gpu->loops.all) {
        if (!loop->work.by_activity[ACTIVITY_BACKWARD] || loop->unit == UNIT_EPOCH ||
            loop->unit == UNIT_ROUND)
            continue;
        trained = true;
        within |= call_tree_beneath(tree, call_site_of(tree, site)->node, loop->cycle->body);
    }
    return trained && !within;
}

// What the user can do without comes before what is merely large.
static struct filling filling_of(const struct gpu_report *gpu, const struct part_total *parts,
                                 struct crowd crowd)
{
    const struct failed_attempt *attempt = gpu->failed_request.attempt;
    // A part with nothing in it must never come to a fifth.
    uint64_t all = MAX(gpu->failing_step.live_bytes + attempt->cause.size, 5);
    enum part failed = failing_step_part_of(&gpu->failing_step, attempt->cause.site, attempt->cause.number);
    uint64_t model =
        parts[PART_WEIGHTS].bytes + parts[PART_GRADIENTS].bytes + parts[PART_OPTIMIZER_STATE].bytes;
    if (parts[PART_CHECKPOINT].bytes >= all / 5 &&
        parts[PART_WEIGHTS].bytes >= parts[PART_CHECKPOINT].bytes / 4)
        return (struct filling){TROUBLE_SECOND_COPY, parts[PART_CHECKPOINT],
                                "a checkpoint is on the GPU beside the model's own weights"};
    if (crowd.count)
        return (struct filling){crowd.trouble,
                                {.bytes = crowd.bytes, .largest = attempt->cause.site},
                                crowd.trouble == TROUBLE_MANY_THREADS
                                    ? "other threads do the same work at the same time"
                                    : "other coroutines keep their tensors while they wait"};
    if (failed == PART_OPTIMIZER_TEMPORARIES)
        return (struct filling){TROUBLE_OPTIMIZER_TEMPORARIES, parts[failed],
                                "the optimizer's temporaries do not fit beside its state"};
    if (failed != PART_OPTIMIZER_STATE && parts[PART_ACTIVATIONS].bytes >= all / 5)
        return (struct filling){follows_training(gpu, attempt->cause.site) ? TROUBLE_LATER_PASS
                                                                           : TROUBLE_ACTIVATIONS,
                                parts[PART_ACTIVATIONS], "the activations do not fit"};
    if (parts[PART_OPTIMIZER_STATE].bytes && model >= all / 2)
        return (struct filling){TROUBLE_OPTIMIZER_STATE, parts[PART_OPTIMIZER_STATE],
                                "the optimizer's state does not fit beside the weights and gradients"};
    enum part weights =
        parts[PART_WEIGHTS].bytes > parts[PART_CHECKPOINT].bytes ? PART_WEIGHTS : PART_CHECKPOINT;
    if (parts[weights].bytes && parts[weights].bytes + parts[PART_GRADIENTS].bytes >= all / 2)
        return (struct filling){TROUBLE_WEIGHTS, parts[weights],
                                failed == weights ? "the weights do not fit"
                                                  : "the weights leave too little room"};
    return (struct filling){TROUBLE_TOO_MUCH, {.largest = attempt->cause.site}};
}

static void say_parts(const struct part_total *parts, uint64_t all, struct finding *finding)
{
    char list[512] = "";
    for (enum part part = 0; part < PART_COUNT; part++)
        if (parts[part].bytes >= all / 50)
            text_append(list, sizeof list, "%s%s %s", *list ? ", " : "", part_title(part),
                        size_text(parts[part].bytes).text);
    if (parts[PART_WEIGHTS].bytes || parts[PART_ACTIVATIONS].bytes || parts[PART_CHECKPOINT].bytes)
        FINDING_SAY(finding->evidence, "With that request, going by their stacks: %s.", list);
}

static void say_roles(const struct contents *contents, struct finding *finding)
{
    char list[512] = "";
    for (enum tensor_role role = 0; role < ROLE_COUNT; role++)
        if (contents->roles[role] >= contents->bytes / 50)
            text_append(list, sizeof list, "%s%s %s", *list ? ", " : "", role_name(role),
                        size_text(contents->roles[role]).text);
    FINDING_SAY(finding->evidence, "Before that request, by role: %s.", list);
}

static void say_what_was_to_come(const struct finding_context *context, const struct part_total *parts,
                                 struct finding *finding)
{
    const struct projection *projection = &context->gpu->projection;
    const struct site *site = context->gpu->failed_request.cause.site;
    enum activity activity = call_site_of(context->report->tree, site)->activity;
    bool has_state = parts[PART_OPTIMIZER_STATE].bytes,
         forward = parts[PART_ACTIVATIONS].bytes && activity <= ACTIVITY_FORWARD;
    if (projection->inputs_rise)
        FINDING_SAY(
            finding->evidence,
            "Nothing leaks, but the steps kept getting larger, as they do where inputs are sorted by length.");
    if (projection->from_earlier_step)
        FINDING_SAY(finding->evidence, "Finished from the one before it, %s needs %s live%s, against %s.",
                    verdict_step_text(context).text, size_text(projection->need).text,
                    projection->need < projection->room + projection->room / 100
                        ? ", and more for the gaps between blocks"
                        : "",
                    verdict_room_text(context).text);
    if (projection->state_to_come)
        FINDING_SAY(
            finding->evidence,
            "The optimizer had not yet stepped, so its state was still to come, which for Adam is twice the weights.");
    if (!projection->from_earlier_step && projection->reserve &&
        (forward || activity == ACTIVITY_BACKWARD || activity == ACTIVITY_WEIGHTS))
        FINDING_SAY(finding->evidence, "No step like this one had finished, so more was still to come: %s%s.",
                    activity == ACTIVITY_WEIGHTS
                        ? "the rest of the model, a forward pass, and in training the backward pass"
                    : forward ? "the rest of the forward pass, and in training the backward pass"
                              : "the rest of the backward pass",
                    has_state ? "" : " and the optimizer's state, which for Adam is twice the weights");
}

static void say_gpu(const struct catalog *catalog, const struct failure *failure, row_id said,
                    struct finding *finding)
{
    const struct event *cause = &failure->cause;
    const struct pool *pool = &catalog->pools[cause->site->pool];
    bool limited = failure_is_at_limit(catalog, failure);
    if (cause->free_bytes != UNKNOWN_BYTES)
        FINDING_SAY(finding->evidence, "The GPU had %s free%s%s.", size_text(cause->free_bytes).text,
                    limited ? ", but the pool was limited to " : "",
                    limited ? size_text(pool->limit).text : "");
    FOR_EACH (state, failure->moment.pools) {
        if (!catalog_pool_counts(catalog, state->pool))
            continue;
        if (state->pool != said)
            say_pool_state(catalog, state, finding);
        say_held_lines(catalog, "Largest holders", state->lines, finding);
    }
    // Under a limit of its own, the pool did not compete with those.
    if (!limited || cause->free_bytes == UNKNOWN_BYTES)
        say_outside(catalog, &failure->moment.ledger, finding);
}

static struct finding *describe(struct finding_context *context, const struct failure *failure,
                                const char *cause_text, const char *ending)
{
    const struct event *cause = &failure->cause;
    const struct site *site = failure_site(failure);
    struct line_text status = failure_status(failure);
    return finding_add(context, SEVERITY_ERROR, site, cause->size, "out of memory%s%s: %s%s%s%s failed%s%s",
                       *status.text ? ", reported as " : "", status.text, cause_text, site_action(site),
                       cause->size ? " for " : "", cause->size ? size_text(cause->size).text : "",
                       site_suffix(context->catalog, site).text,
                       site_makes_pool(site) ? ", since RMM's initial size is more than was free" : ending);
}

static void offer_room(const struct finding_context *context, const struct failure *failure,
                       struct filling filling, struct finding *finding)
{
    pool_size_offer_first(&failure->cause, finding);
    if (!site_makes_pool(failure->cause.site) || !finding->fixes)
        remedies_for(filling.trouble, context->catalog, filling.part.largest, &finding->fixes);
    // A pass that got as far as its backward pass does train.
    for (ptrdiff_t i = arrlen(finding->fixes) - 1; failure->cause.site->backward && i >= 0; i--)
        if (text_starts(finding->fixes[i], "if this pass does not train")) {
            free(finding->fixes[i]);
            arrdel(finding->fixes, i);
        }
}

// No other request can use what is idle in a private pool, and no setting gives it back.
static bool is_crowded_by_private_pools(const struct pool_state *state, const struct event *cause)
{
    return state && !cause->site->private_pool && state->set_apart > MAX(cause->size, state->level.requested);
}

static bool explain_request(struct finding_context *context, const struct failure *failure,
                            struct scaling *scaling)
{
    const struct catalog *catalog = context->catalog;
    const struct event *cause = &failure->cause;
    const struct pool *pool = &catalog->pools[cause->site->pool];
    const struct pool_state *own = verdict_pool(context);
    // RMM and JAX take their limit as one of their settings.
    uint64_t larger = 0;
    if (own && cause->site->kind == KIND_REQUEST && pool_is_sized_once(pool) &&
        !pool_size_larger(context, cause, own, &larger))
        return false;
    struct part_total parts[PART_COUNT];
    failing_step_parts(&context->gpu->failing_step, parts);
    struct crowd crowd = crowd_at_failure(context);
    struct filling filling = filling_of(context->gpu, parts, crowd);
    const struct contents *contents = failed_contents(context);
    // Stacks cannot tell what a step saved from what it only passes on. Labels can.
    bool by_labels = contents && contents->labelled &&
                     (filling.trouble == TROUBLE_ACTIVATIONS || filling.trouble == TROUBLE_LATER_PASS) &&
                     contents->roles[ROLE_ACTIVATION] >= filling.part.bytes / 2;
    if (by_labels)
        filling.part.bytes = contents->roles[ROLE_ACTIVATION];
    char cause_text[1024] = "";
    bool crowded = is_crowded_by_private_pools(own, cause);
    if (crowded)
        text_append(cause_text, sizeof cause_text, "private pools keep %s idle; ",
                    size_text(own->set_apart).text);
    else if (filling.words)
        text_append(
            cause_text, sizeof cause_text, "%s (%s%s%s); ", filling.words, size_text(filling.part.bytes).text,
            filling.part.largest->line && filling.part.largest->line != cause->site->line ? ", most from "
                                                                                          : "",
            filling.part.largest->line && filling.part.largest->line != cause->site->line
                ? line_text(catalog, filling.part.largest->line, false).text
                : "");
    struct finding *finding = describe(context, failure, cause_text,
                                       larger && own->level.reserved ? ", since the pool may not grow enough"
                                       : larger || filling.words || pool->opaque || !pool_shows_segments(pool)
                                           ? ""
                                           : ", and no allocator setting makes room");
    if (crowd.count && filling.trouble == crowd.trouble)
        say_crowd(crowd, finding);
    if (by_labels)
        say_roles(contents, finding);
    else
        say_parts(parts, context->gpu->failing_step.live_bytes + cause->size, finding);
    say_what_was_to_come(context, parts, finding);
    if (filling.words && !crowd.count && !verdict_say_settings(context, finding))
        return false;
    say_gpu(catalog, failure, cause->site->pool, finding);
    verdict_close(context, finding);

    if (crowded)
        FINDING_SAY(
            finding->fixes,
            "`del` each torch.cuda.MemPool or CUDA graph that is done with, or let them share one pool");
    if (larger)
        pool_size_offer_larger(context, cause, own, larger, finding);
    if (pool->opaque && pool_framework(pool)->requests_flag)
        FINDING_SAY(finding->fixes,
                    "see which lines hold the pool, and whether it is fragmented: gpumem record --%s",
                    pool_framework(pool)->requests_flag);
    if (!pool_shows_segments(pool))
        FINDING_SAY(
            finding->fixes,
            "this file shows neither the pool's size nor the GPU's: try them with gpumem tune --capacity=SIZE");
    if (filling.trouble == TROUBLE_ACTIVATIONS || filling.trouble == TROUBLE_TOO_MUCH)
        shrink_offer(scaling, context->gpu->projection.room, &finding->fixes);
    offer_room(context, failure, filling, finding);
    say_savings(context, parts, finding);
    say_holders(context, finding);
    return verdict_offer_limit(context, finding);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *request = &context->gpu->failed_request, *call = &context->gpu->starved_call;
    if (context_is_open(context, call) && !llama_explain(context, call)) {
        struct finding *finding = describe(context, call, "", ", and no allocator setting makes room");
        context_close(context, call, finding);
        say_gpu(context->catalog, call, 0, finding);
        offer_room(context, call, (struct filling){TROUBLE_TOO_MUCH, {.largest = call->cause.site}}, finding);
    }
    return !context_is_open(context, request) || llama_explain(context, request) ||
           explain_request(context, request, evidence);
}

const struct finding_kind out_of_capacity_finding = {
    "out-of-capacity", sizeof(struct scaling), shrink_watch, shrink_forget, detect, NEEDS_POOL};
