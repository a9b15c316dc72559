#include "report/analysis/rescues.h"

#include "lib/containers.h"
#include "trace/model/rescue_text.h"

// From a driver call's failure to that of the request above it.
#define MOST_DELAY_US 1000000

// A trim may have left only the end.
static struct event take_start(struct rescues *rescues, const struct event *rescue)
{
    for (ptrdiff_t i = arrlen(rescues->open) - 1; i >= 0; i--) {
        struct event starved = rescues->open[i];
        if (starved.site == rescue->site) {
            arrdel(rescues->open, i);
            return starved;
        }
    }
    return *rescue;
}

static struct rescue_group *group_of(struct rescues *rescues, const struct site *site)
{
    FOR_EACH (group, rescues->groups) {
        const struct site *known = group->rescue.site;
        if (known->line == site->line && known->pool == site->pool && site_action(known) == site_action(site))
            return group;
    }
    arrput(rescues->groups, (struct rescue_group){0});
    return &arrlast(rescues->groups);
}

void rescues_follow(struct rescues *rescues, const struct event *event)
{
    rescues->asked = true;
    if (event->type == EVENT_STARVED)
        arrput(rescues->open, *event);
    if (event->type != EVENT_RESCUE)
        return;
    struct event starved = take_start(rescues, event);
    if (!event_is_rescue(event)) {
        arrput(rescues->refusals, *event);
        return;
    }
    struct rescue_group *group = group_of(rescues, event->site);
    if (!group->count++ || (!group->rescue.address && event->address))
        *group = (struct rescue_group){
            starved, *event, group->count, {event->site->gpu, starved.number, starved.time_us}};
}

void rescues_free(struct rescues *rescues)
{
    FOR_EACH (group, rescues->groups)
        moment_free(&group->moment);
    arrfree(rescues->groups);
    arrfree(rescues->refusals);
    arrfree(rescues->open);
}

const struct event *rescues_refusal(const struct rescues *rescues, const struct event *failure)
{
    const struct event *last = NULL;
    FOR_EACH (refusal, rescues->refusals)
        if (refusal->number < failure->number && refusal->site->thread == failure->site->thread &&
            failure->time_us - refusal->time_us < MOST_DELAY_US)
            last = refusal;
    return last;
}
