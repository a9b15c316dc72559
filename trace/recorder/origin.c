#include "trace/recorder/origin.h"

#include "trace/recorder/python.h"
#include "trace/recorder/pytorch/autograd.h"
#include "trace/recorder/stacks.h"

struct origin origin_here(void)
{
    struct origin origin = {.stack = python_stack_id()};
    if (!origin.stack)
        origin.native_stack = native_stack_id_here();
    origin.backward = autograd_is_running(&origin.forward_stack);
    return origin;
}

void origin_attach(struct spool_event *event, struct origin origin)
{
    event->stack = origin.stack;
    event->native_stack = origin.native_stack;
    event->forward_stack = origin.forward_stack;
    event->backward = origin.backward;
}
