#include "report/findings/crowd.h"
#include "report/findings/holders.h"
#include "trace/model/holder_scopes.h"
#include "trace/model/lines.h"

#include <string.h>

static bool is_in_function_of(const struct catalog *catalog, const struct site *site,
                              const struct site *other)
{
    const char *function = catalog->frames[other->line].function;
    return function && stack_calls(catalog, site->stack, function);
}

static bool is_same_work(const struct catalog *catalog, const struct site *one, const struct site *two)
{
    return is_in_function_of(catalog, one, two) || is_in_function_of(catalog, two, one);
}

// Whether the work that failed calls the holder's function, on any thread.
static bool is_within_work(const struct catalog *catalog, const struct contents *contents,
                           const struct holder_chain *holder, const struct site *failed)
{
    FOR_EACH (live, contents->sites)
        if (is_same_work(catalog, live->site, failed) && holder_is_on_stack(catalog, holder, live->site))
            return true;
    return holder_is_on_stack(catalog, holder, failed);
}

// What the other threads' calls hold under this name. A container that they only share is not theirs.
static uint64_t others_share(const struct catalog *catalog, const struct contents *contents,
                             const struct holder_chain *holder, const struct site *failed,
                             struct seen_thread **others)
{
    if (holder->kind == HOLDER_EXCEPTION || holder->kind == HOLDER_COROUTINES)
        return 0;
    bool plain = holder_is_in_many_calls(holder), shared = false;
    bool in_each_call =
        holder_count_calls(catalog, holder) > 1 && is_within_work(catalog, contents, holder, failed);
    bool in_failed_call = holder_is_on_stack(catalog, holder, failed);
    uint64_t own = 0;
    FOR_EACH (made, catalog->holder_sites) {
        const struct site *site = &catalog->sites[made->site];
        if (&catalog->holders[made->holder] != holder)
            continue;
        if (site->thread == failed->thread) {
            own += made->bytes;
        } else if (plain || (in_each_call && is_same_work(catalog, site, failed)) ||
                   (in_failed_call && holder_is_on_stack(catalog, holder, site))) {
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
    FOR_EACH (live, contents->sites) {
        if (live->site->thread == failed->thread)
            continue;
        unheld += live->bytes;
        at_line += live->site->line == failed->line ? live->bytes : 0;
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
        crowd.bytes += others_share(context->catalog, contents, *holder, failed, &others);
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
    bool explains = crowd.count > 1 && crowd.bytes >= projection->room / 5 &&
                    sub_saturating(projection_known_need(projection), crowd.bytes) <= projection->room;
    return explains ? crowd : (struct crowd){0};
}

void say_crowd(struct crowd crowd, struct finding *finding)
{
    FINDING_SAY(finding->evidence, "At least %s other %s had not finished the same work, and they held %s.",
                count_text(crowd.count).text, crowd.members, size_text(crowd.bytes).text);
}
