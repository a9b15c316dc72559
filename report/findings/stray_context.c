// A context on a GPU that the process hardly uses: typically every rank touching GPU 0 before it picks its
// own.
#include "report/findings/findings.h"

static uint64_t use_of(const struct catalog *catalog, row_id gpu)
{
    uint64_t bytes = 0;
    FOR_EACH (pool, catalog->pools)
        bytes += pool->gpu == gpu ? pool->peak.requested : 0;
    return bytes;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct catalog *catalog = context->catalog;
    const struct gpu *gpu = &catalog->gpus[context->gpu->gpu], *busiest = gpu;
    uint64_t use = use_of(catalog, context->gpu->gpu), most = use;
    for (row_id id = 1; id < arrlen(catalog->gpus); id++) {
        if (catalog->gpus[id].process == gpu->process && use_of(catalog, id) > most) {
            busiest = &catalog->gpus[id];
            most = use_of(catalog, id);
        }
    }
    if (busiest == gpu || use > MIN(most / 100, 16 * MIB))
        return true;
    FOR_EACH (account, context->gpu->ledger.accounts) {
        if (account->owner != OWNER_CONTEXT || !account->largest.site)
            continue;
        struct finding *finding =
            finding_add(context, SEVERITY_WARNING, account->largest.site, (uint64_t)account->peak_bytes,
                        "a context of %s on GPU %d, made at %s, is hardly used: the work is on GPU %d",
                        size_text((uint64_t)account->peak_bytes).text, gpu->ordinal,
                        site_text(catalog, account->largest.site).text, busiest->ordinal);
        FINDING_SAY(finding->evidence, "The process never had more than %s in use there.",
                    size_text(use).text);
        FINDING_SAY(finding->fixes, "choose the GPU before that line: %s(%d)",
                    account->largest.site->stack ? "torch.cuda.set_device" : "cudaSetDevice",
                    busiest->ordinal);
        FINDING_SAY(finding->fixes, "let the process see only its own GPU, with CUDA_VISIBLE_DEVICES");
    }
    return true;
}

const struct finding_kind stray_context_finding = {"stray-context", .detect = detect};
