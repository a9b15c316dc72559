// PyTorch rounds a pinned block up to a power of two before the driver sees it, so the size asked for is
// unknown.
#include "report/findings/findings.h"

bool site_pins_for_pytorch(const struct catalog *catalog, const struct site *site, uint64_t size)
{
    return (site->kind == KIND_PINNED || site->kind == KIND_REGISTERED) && !(size & (size - 1)) &&
           !site->library && stack_enters(catalog, site->native_stack, "/libtorch_cuda.");
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct catalog *catalog = context->catalog;
    const struct site *largest = NULL;
    uint64_t size = 256 * MIB - 1;
    FOR_EACH (each, context->gpu->sites) {
        const struct site *site = *each;
        uint64_t own = context->report->peaks.sites[site - catalog->sites].largest.value;
        if (own > size && site_pins_for_pytorch(catalog, site, own)) {
            largest = site;
            size = own;
        }
    }
    if (!largest)
        return true;
    struct finding *finding = finding_add(
        context, SEVERITY_NOTE, largest, size,
        "PyTorch pinned %s of host memory at %s; it rounds up to a power of two, so up to half may be waste",
        size_text(size).text, site_text(catalog, largest).text);
    FINDING_SAY(finding->fixes,
                "pin a tensor in place: torch.cuda.cudart().cudaHostRegister(t.data_ptr(), t.nbytes, 0)");
    return true;
}

const struct finding_kind pinned_rounding_finding = {"pinned-rounding", .detect = detect};
