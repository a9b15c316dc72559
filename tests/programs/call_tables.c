// Prints each row of the recorder's tables of driver calls after its id, and each fatal status.
#include <stdio.h>

#include "trace/model/fatal.h"
#include "trace/recorder/driver/calls.h"
#include "trace/recorder/driver/work_calls.h"
#include "trace/recorder/gpus.h"

struct cuda gpus_driver;

int main(void)
{
    for (CUpti_CallbackId id = 0; id < 4096; id++) {
        const struct call *call = handle_call(id) ? handle_call(id) : memory_call(id);
        const struct work_call *work = work_call(id);
        if (call)
            printf("call %u %d %d %d %d\n", id, call->type, call->kind, call->per_thread_stream,
                   call->handle_at);
        if (work)
            printf("work %u %d %d %d\n", id, work->action, work->per_thread_stream, work->stream_at);
        if (status_is_fatal((int)id))
            printf("fatal %u\n", id);
    }
}
