// Much memory in places that no allocation call shows.
#include "report/findings/findings.h"

// Below `notable` a cost is ordinary. One more KiB of stack for every thread of a large GPU is 260 MiB.
static const struct {
    enum owner owner;
    uint64_t notable, wasteful;
    const char *fix;
} rules[] = {
    {OWNER_STACKS, 256 * MIB, 768 * MIB,
     "shrink that kernel's local arrays, or give the memory back after it with cudaDeviceSetLimit(cudaLimitStackSize, 1024)"},
    {OWNER_GRAPHS, 64 * MIB, 128 * MIB,
     "capture fewer graphs, and destroy those that are done with (graph.reset(), cudaGraphExecDestroy)"},
    {OWNER_STREAMS, 128 * MIB, 256 * MIB, "reuse a few streams"},
    {OWNER_CODE, 512 * MIB, GIB, "export CUDA_MODULE_LOADING=LAZY, and unload modules that are done with"},
    {OWNER_LIBRARY, 512 * MIB, UINT64_MAX,
     "share handles, plans and communicators, and destroy those that are done with"},
    {OWNER_UNEXPLAINED, 64 * MIB, UINT64_MAX, NULL},
};

static void describe(struct finding_context *context, const struct account *account, enum severity severity,
                     const char *fix)
{
    const struct site *site = account->largest.site;
    const char *kernel = account->largest.kernel;
    struct short_text size = size_text((uint64_t)account->peak_bytes);
    if (account->owner == OWNER_UNEXPLAINED) {
        finding_add(context, severity, NULL, (uint64_t)account->peak_bytes,
                    "%s appeared outside any call that gpumem measures", size.text);
        return;
    }
    struct finding *finding = finding_add(
        context, severity, site, (uint64_t)account->peak_bytes,
        "%s took %s outside every pool, by %s%s at %s", account_title(account, context->catalog), size.text,
        kernel ? "kernel " : "", kernel ? kernel : site_action(site), site_text(context->catalog, site).text);
    if (account->owner == OWNER_STACKS)
        FINDING_SAY(
            finding->evidence,
            "The driver keeps the largest stack yet for every thread that the GPU can run, however few were launched.");
    if (account->largest.bytes < account->peak_bytes)
        FINDING_SAY(finding->evidence, "That call took %s at once, the most of any.",
                    size_text((uint64_t)account->largest.bytes).text);
    FINDING_SAY(finding->fixes, "%s", fix);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct ledger *ledger = &context->gpu->ledger;
    FOR_EACH (account, ledger->accounts) {
        uint64_t peak = (uint64_t)account->peak_bytes;
        for (size_t i = 0; i < COUNT_OF(rules); i++)
            if (rules[i].owner == account->owner && peak >= rules[i].notable && account->largest.site)
                // Where processes cannot be told apart, the change may have been another's.
                describe(context, account,
                         peak >= rules[i].wasteful && !ledger->shared ? SEVERITY_WARNING : SEVERITY_NOTE,
                         rules[i].fix);
    }
    return true;
}

const struct finding_kind hidden_memory_finding = {"hidden-memory", .detect = detect};
