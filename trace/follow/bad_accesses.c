#include "trace/follow/bad_accesses.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/fatal.h"

struct access_sort {
    struct access_sort_key {
        const struct site *site;
        row_id allocated_at;
        uint16_t state, sure;
    } key;
};

static void note(struct bad_accesses *bad, const struct access *access)
{
    struct access_sort sort = {{access->site, access->allocation.site->line, access->state, access->sure}};
    if (hmgeti(bad->sorts, sort.key) >= 0)
        return;
    hmputs(bad->sorts, sort);
    arrput(bad->firsts, *access);
}

static bool follow(void *state, const struct event *event)
{
    struct bad_accesses *bad = state;
    const struct access *accesses = access_tracker_follow(bad->tracker, event);
    FOR_EACH (access, accesses) {
        if (access->state != ACCESS_FINE)
            note(bad, access);
        if (access->state == ACCESS_RETURNED && (access->sure || !bad->latest.sure)) {
            bad->latest = *access;
            bad->latest_us = event->time_us;
        }
    }
    if (event->type == EVENT_ORDER && text_starts(event->site->call, "cuCtxSynchronize"))
        bad->latest = (struct access){0};
    // A stream runs in order, so it is unfinished if work as old is, or may be among that which was not kept.
    if (event->type == EVENT_WORK && bad->latest.site && event->site->stream == bad->latest.site->stream)
        bad->unfinished |= event->size || event->time_us <= bad->latest_us;
    bad->faulted = event_is_fatal(event);
    bad->unfinished &= !(bad->faulted && status_is_external(event->status));
    return !bad->faulted;
}

struct follower bad_accesses_start(struct bad_accesses *accesses, row_id gpu)
{
    *accesses = (struct bad_accesses){.tracker = access_tracker_create()};
    return (struct follower){follow, accesses, gpu};
}

const struct access *bad_accesses_culprit(const struct bad_accesses *accesses)
{
    return accesses->faulted && accesses->unfinished && accesses->latest.site ? &accesses->latest : NULL;
}

// An access means nothing without the allocation that it met.
void bad_accesses_mark(const struct bad_accesses *accesses, struct marks *marks)
{
    FOR_EACH (access, accesses->firsts) {
        arrput(marks->moments, access->event);
        arrput(marks->moments, access->allocation.event);
        if (access->overtaken.site) {
            arrput(marks->moments, access->overtaken.event);
            arrput(marks->moments, access->overtaken.allocation_event);
        }
    }
}

void bad_accesses_free(struct bad_accesses *accesses)
{
    if (accesses->tracker)
        access_tracker_free(accesses->tracker);
    arrfree(accesses->firsts);
    hmfree(accesses->sorts);
}
