#include "trace/recorder/stacks/origin.h"

#include "trace/recorder/adapters/pytorch/autograd.h"
#include "trace/recorder/stacks/python.h"
#include "trace/recorder/stacks/stacks.h"

struct origin origin_here(void)
{
    struct origin origin = {.stack = python_stack_id()};
    origin.backward = autograd_is_running(&origin.forward_stack);
    if (!origin.stack && !origin.forward_stack)
        origin.native_stack = native_stack_id_here();
    return origin;
}

void origin_attach(struct spool_event *event, struct origin origin)
{
    event->stack = origin.stack;
    event->native_stack = origin.native_stack;
    event->forward_stack = origin.forward_stack;
    event->backward = origin.backward;
}

void origin_attach_whole(struct spool_event *event)
{
    stacks_attach(event);
    event->backward = autograd_is_running(&event->forward_stack);
}
