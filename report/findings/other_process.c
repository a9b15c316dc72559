// Another process holds part of the GPU.
#include "report/findings/findings.h"
#include "trace/model/failures.h"

static bool would_have_fitted(const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    uint64_t need = outside_oom_need(cause), others = failure->moment.ledger.others_bytes;
    return cause->site && others && cause->free_bytes < need + 32 * MIB && cause->free_bytes + others >= need;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct gpu_report *gpu = context->gpu;
    int ordinal = context->catalog->gpus[gpu->gpu].ordinal;
    const struct failure *hurt = would_have_fitted(&gpu->starved_call)     ? &gpu->starved_call
                                 : would_have_fitted(&gpu->failed_request) ? &gpu->failed_request
                                                                           : NULL;
    struct finding *finding;
    if (hurt) {
        const struct site *site = hurt->cause.site;
        uint64_t others = hurt->moment.ledger.others_bytes;
        finding = finding_add(context, SEVERITY_WARNING, site, others,
                              "other processes held %s of GPU %d, without which %s at %s would have fitted",
                              size_text(others).text, ordinal, site_action(site),
                              site_text(context->catalog, site).text);
    } else if (gpu->ledger.peak_others_bytes) {
        finding = finding_add(context, SEVERITY_NOTE, NULL, gpu->ledger.peak_others_bytes,
                              "other processes held up to %s of GPU %d; that is not charged to this one",
                              size_text(gpu->ledger.peak_others_bytes).text, ordinal);
    } else {
        return true;
    }
    FINDING_SAY(finding->fixes,
                "see who they are with nvidia-smi, or choose a free GPU with CUDA_VISIBLE_DEVICES");
    return true;
}

const struct finding_kind other_process_finding = {"other-process", .detect = detect};
