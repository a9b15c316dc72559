#include "trace/recorder/stacks/origin.h"

#include "trace/recorder/adapters/table.h"
#include "trace/recorder/stacks/python.h"
#include "trace/recorder/stacks/stacks.h"

struct origin origin_here(void)
{
    struct python_place place = python_here();
    struct origin origin = {.stack = place.stack, .object = place.object};
    adapters_locate(&origin);
    if (!origin.stack && !origin.forward_stack)
        origin.native_stack = native_stack_id_here();
    return origin;
}

void origin_complete(struct spool_event *event)
{
    struct origin origin = {event->stack, event->native_stack};
    adapters_locate(&origin);
    spool_locate(event, origin);
}

void origin_attach_whole(struct spool_event *event)
{
    stacks_attach(event);
    origin_complete(event);
}
