// The program asked a pluggable allocator for something, and the call never returned.
#include "report/findings/findings.h"

static bool follow(void *context, const struct event *event)
{
    struct event **open = context;
    if (event->type == EVENT_QUERY)
        arrput(*open, *event);
    for (ptrdiff_t i = arrlen(*open) - 1; event->type == EVENT_ANSWER && i >= 0; i--) {
        if ((*open)[i].site->thread == event->site->thread && (*open)[i].text == event->text) {
            arrdel(*open, i);
            break;
        }
    }
    return true;
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    return (struct follower){follow, evidence, .skips = SKIPS_LIVES};
}

static void forget(void *evidence)
{
    struct event **open = evidence;
    arrfree(*open);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct event *open = *(struct event **)evidence;
    FOR_EACH (query, open) {
        const struct event *first = open;
        while (first->text != query->text)
            first++;
        // PyTorch's own allocator answers everything, unless the trace ends first.
        if (first != query || !query->text ||
            !pool_framework(&context->catalog->pools[query->site->pool])->is_driver)
            continue;
        struct finding *finding =
            finding_add(context, SEVERITY_ERROR, query->site, 0,
                        "the pluggable allocator does not support %s, which was called at %s", query->text,
                        site_text(context->catalog, query->site).text);
        if (text_equal(query->text, QUERY_LARGEST_BLOCK)) {
            FINDING_SAY(finding->evidence,
                        "cuDNN's benchmark asks for the largest free block, to size its trial workspaces.");
            FINDING_SAY(finding->fixes, "torch.backends.cudnn.benchmark = False");
            finding_offer_replay(context, finding, 0, "--strategy=caching");
        }
        FINDING_SAY(
            finding->fixes,
            "keep PyTorch's allocator, and give yours to it: torch.cuda.use_mem_pool(torch.cuda.MemPool(yours.allocator()))");
    }
    return true;
}

const struct finding_kind allocator_unsupported_finding = {"allocator-unsupported", sizeof(struct event *),
                                                           watch, forget, detect};
