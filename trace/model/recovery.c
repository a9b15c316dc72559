#include "trace/model/recovery.h"

#include "lib/text.h"
#include "trace/model/julia.h"
#include "trace/model/lines.h"

static bool is_convolution(const struct frame *frame)
{
    return text_has(frame->function, "cudnn_convolution");
}

// A convolution that gets no workspace goes on with another algorithm, which may need none.
static bool in_convolution(const struct catalog *catalog, const struct site *site)
{
    return stack_has(catalog, site->native_stack, is_convolution) ||
           text_ends(catalog->frames[catalog->stacks[site->stack].frame].file, "torch/nn/modules/conv.py");
}

bool failure_recovered(const struct catalog *catalog, const struct site *failed, const struct site *next,
                       bool freed_between)
{
    // In an RMM log every request looks alike, and only its size can show a retry.
    if (!failed->stack && !failed->native_stack && site_framework(catalog, failed)->logs_requests)
        return false;
    // A graph's other operations go on for a while after one has failed.
    if (site_framework(catalog, failed)->runs_graphs && site_requests(catalog, failed))
        return false;
    if (julia_try_of(catalog, failed).asker)
        return julia_tries_again(catalog, failed, next);
    bool same_line = failed->line == next->line;
    bool same_call = failed->stack ? failed->stack == next->stack : failed->native_stack && same_line;
    // An exception frees tensors as it unwinds; a fallback inside one operation does not.
    return same_call || (!freed_between && (same_line || in_convolution(catalog, failed)));
}

bool failure_has_fallback(const struct catalog *catalog, const struct event *failure)
{
    // A convolution cannot do without its result, which has a shape where a workspace has none.
    return failure->recovered && (!site_requests(catalog, failure->site) ||
                                  (!failure->shape && in_convolution(catalog, failure->site)) ||
                                  julia_try_of(catalog, failure->site).asker);
}
