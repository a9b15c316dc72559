#include "report/findings/crowd.h"
#include "report/findings/holders.h"
#include "trace/model/holder_scopes.h"
#include "trace/model/lines.h"

#include <string.h>

// Whether both lie within one function of the user's. A thread that loads the batches does other work.
static bool do_the_same_work(const struct catalog *catalog, const struct site *site,
                             const struct site *failed)
{
    for (row_id node = site_stack(failed); node; node = catalog->stacks[node].caller) {
        const struct frame *frame = &catalog->frames[catalog->stacks[node].frame];
        if (frame->function && frame_is_users(frame) && stack_calls(catalog, site->stack, frame->function))
            return true;
    }
    return site->line == failed->line;
}

// What the other threads' calls hold under this name. A container that they only share is not theirs.
static uint64_t others_share(const struct catalog *catalog, const struct holder_chain *holder,
                             const struct site *failed, struct seen_thread **others)
{
    bool in_each = holder_count_calls(catalog, holder) > 1, shared = false;
    if (!in_each && (holder->kind == HOLDER_EXCEPTION || holder->kind == HOLDER_COROUTINES ||
                     !holder_is_on_stack(catalog, holder, failed)))
        return 0;
    uint64_t own = 0;
    FOR_EACH (made, catalog->holder_sites) {
        const struct site *site = &catalog->sites[made->site];
        if (&catalog->holders[made->holder] != holder)
            continue;
        if (site->thread == failed->thread) {
            own += made->bytes;
        } else if (in_each ? do_the_same_work(catalog, site, failed)
                           : holder_is_on_stack(catalog, holder, site)) {
            hmputs(*others, (struct seen_thread){site->thread});
            shared = true;
        }
    }
    return shared ? sub_saturating(holder->bytes, own) : 0;
}

// An operator's temporaries have no variable. They count where other threads made them at the line that
// failed.
static uint64_t others_temporaries(const struct contents *contents, const struct site *failed)
{
    uint64_t unheld = 0, at_line = 0;
    for (ptrdiff_t i = 0; i < hmlen(contents->sites); i++) {
        const struct site_bytes *live = &contents->sites[i];
        if (live->key->thread == failed->thread)
            continue;
        unheld += live->value;
        at_line += live->key->line == failed->line ? live->value : 0;
    }
    FOR_EACH (holder, contents->holders)
        unheld = sub_saturating(unheld, (*holder)->bytes);
    return MIN(unheld, at_line);
}

static struct crowd threads_in(const struct finding_context *context, const struct contents *contents)
{
    const struct site *failed = context->gpu->failed_request.cause.site;
    struct seen_thread *others = NULL;
    struct crowd crowd = {"threads", TROUBLE_MANY_THREADS};
    FOR_EACH (holder, contents->holders)
        crowd.bytes += others_share(context->catalog, *holder, failed, &others);
    crowd.bytes += others_temporaries(contents, failed);
    crowd.count = hmlenu(others);
    hmfree(others);
    return crowd;
}

// Only a plain variable counts them, and one of those may be the one that failed.
static struct crowd coroutines_in(const struct contents *contents)
{
    struct crowd crowd = {"coroutines", TROUBLE_MANY_COROUTINES};
    FOR_EACH (each, contents->holders) {
        const struct holder_chain *holder = *each;
        if (holder->kind != HOLDER_COROUTINES)
            continue;
        crowd.bytes += holder->bytes;
        crowd.count = MAX(crowd.count, strchr(holder->name, '[') ? 2 : sub_saturating(holder->tensors, 1));
    }
    return crowd;
}

struct crowd crowd_at_failure(const struct finding_context *context)
{
    const struct contents *contents = failed_contents(context);
    if (!contents)
        return (struct crowd){0};
    struct crowd threads = threads_in(context, contents), coroutines = coroutines_in(contents),
                 crowd = coroutines.bytes > threads.bytes ? coroutines : threads;
    const struct projection *projection = &context->gpu->projection;
    bool explains = crowd.count > 1 && crowd.bytes >= projection->room / 10 &&
                    sub_saturating(projection_known_need(projection), crowd.bytes) <= projection->room;
    return explains ? crowd : (struct crowd){0};
}

void say_crowd(struct crowd crowd, struct finding *finding)
{
    FINDING_SAY(finding->evidence, "At least %s other %s had not finished the same work, and they held %s.",
                count_text(crowd.count).text, crowd.members, size_text(crowd.bytes).text);
}
