#include "trace/follow/follower.h"

#include "lib/containers.h"

void followers_add(struct followers *followers, struct follower follower)
{
    if (!follower.follow)
        return;
    while (arrlen(followers->by_gpu) <= follower.gpu)
        arrput(followers->by_gpu, NULL);
    arrput(followers->by_gpu[follower.gpu], follower);
    followers->active++;
}

static void tell(struct followers *followers, row_id gpu, const struct event *event)
{
    if (gpu >= arrlen(followers->by_gpu))
        return;
    FOR_EACH (follower, followers->by_gpu[gpu]) {
        if (follower->follow && !follower->follow(follower->state, event)) {
            follower->follow = NULL;
            followers->active--;
        }
    }
}

bool followers_follow(void *state, const struct event *event)
{
    struct followers *followers = state;
    row_id gpu = event_allocation_site(event)->gpu;
    tell(followers, 0, event);
    if (gpu)
        tell(followers, gpu, event);
    return followers->active;
}

void followers_free(struct followers *followers)
{
    FOR_EACH (list, followers->by_gpu)
        arrfree(*list);
    arrfree(followers->by_gpu);
    followers->active = 0;
}

bool followers_pass(struct followers *followers, struct trace *trace, struct error *error)
{
    bool ok = !followers->active || trace_scan(trace, 0, followers_follow, followers, error);
    followers_free(followers);
    return ok;
}
