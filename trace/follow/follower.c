#include "trace/follow/follower.h"

#include "lib/containers.h"

enum {
    SKIPS_OTHERS = SKIPS_COMPLETIONS << 1,
    SKIPS_ALL = SKIPS_LIVES | SKIPS_OTHERS,
};

static bool wants_lives(const struct follower *follower)
{
    return (follower->skips & SKIPS_LIVES) != SKIPS_LIVES;
}

void followers_add(struct followers *followers, struct follower follower)
{
    if (!follower.follow)
        return;
    while (arrlen(followers->by_gpu) <= follower.gpu)
        arrput(followers->by_gpu, NULL);
    arrput(followers->by_gpu[follower.gpu], follower);
    followers->active++;
    followers->wanting_lives += wants_lives(&follower);
}

static inline void tell(struct followers *followers, struct follower *list, const struct event *event)
{
    unsigned sort = event->allocation ? 1U << event->type : SKIPS_OTHERS;
    for (struct follower *follower = list, *end = list + arrlen(list); follower != end; follower++) {
        if (!(follower->skips & sort) && !follower->follow(follower->state, event)) {
            followers->active--;
            followers->wanting_lives -= wants_lives(follower);
            follower->skips = SKIPS_ALL;
        }
    }
}

bool followers_follow(void *state, const struct event *event)
{
    struct followers *followers = state;
    row_id gpu = event_allocation_site(event)->gpu;
    if (!followers->by_gpu)
        return false;
    if (followers->by_gpu[0])
        tell(followers, followers->by_gpu[0], event);
    if (gpu && gpu < arrlen(followers->by_gpu) && followers->by_gpu[gpu])
        tell(followers, followers->by_gpu[gpu], event);
    return followers->active;
}

void followers_free(struct followers *followers)
{
    FOR_EACH (list, followers->by_gpu)
        arrfree(*list);
    arrfree(followers->by_gpu);
    *followers = (struct followers){0};
}

static bool follow_while_lives_are_wanted(void *state, const struct event *event)
{
    struct followers *followers = state;
    followers->last_other = event->allocation ? followers->last_other : event->number;
    return followers_follow(followers, event) && followers->wanting_lives;
}

static bool follow_the_rest(void *state, const struct event *event)
{
    struct followers *followers = state;
    return event->number <= followers->last_other || followers_follow(followers, event);
}

bool followers_pass(struct followers *followers, struct trace *trace, struct error *error)
{
    bool ok =
        !followers->wanting_lives || trace_scan(trace, 0, follow_while_lives_are_wanted, followers, error);
    if (ok && followers->active && !followers->wanting_lives)
        ok = trace_scan_events(trace, 0, follow_the_rest, followers, error);
    followers_free(followers);
    return ok;
}
