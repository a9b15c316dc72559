// The program's own allocations and handles that were alive at exit. That alone is no leak.
#include "report/findings/findings.h"
#include "trace/model/ggml.h"
#include "trace/model/julia.h"

enum {
    MOST_LISTED = 5
};

// Frameworks keep their pools, streams and handles to the end, by design.
static bool is_programs_own(const struct catalog *catalog, const struct site *site)
{
    static const char *const folders[] = {"-packages/", "/libtorch", "/libc10", "/librmm", "/pylibrmm/"};
    if (site->pool && !pool_framework(&catalog->pools[site->pool])->is_driver)
        return false;
    bool memory = site->kind > KIND_REQUEST && site->kind < KIND_CONTEXT && site->kind != KIND_MAPPING &&
                  !site->library;
    bool handle = site_makes_handle(site) && site->kind != KIND_CONTEXT && site->kind != KIND_MODULE;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if ((!memory && !handle) || stack_enters(catalog, site->native_stack, folders[i]))
            return false;
    return !site_in_cuda_jl(catalog, site) && !site_in_ggml(catalog, site);
}

static void append_count(char *list, size_t size, uint64_t count, const char *noun)
{
    if (count)
        text_append(list, size, "%s%s %s%s", *list ? " and " : "", count_text(count).text, noun,
                    count == 1 ? "" : "s");
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct catalog *catalog = context->catalog;
    // A program that a signal ended had no chance to free anything. Where its status is not known, the signal
    // ended the recording too.
    if (!catalog->run.finished || catalog->run.exit_status < 0 || catalog->run.exit_status > 128)
        return true;
    const struct site *largest = NULL;
    struct held_line *holders = NULL;
    struct holding memory = {0};
    uint64_t handles = 0;
    FOR_EACH (each, context->gpu->sites) {
        const struct site *site = *each;
        struct holding held = context->report->usage.by_site[site - catalog->sites];
        if (!held.count || !is_programs_own(catalog, site))
            continue;
        held.bytes = site->kind == KIND_RANGE ? 0 : held.bytes;
        held_lines_add(&holders, site, held);
        memory.bytes += held.bytes;
        *(kind_is_handle(site->kind) ? &handles : &memory.count) += held.count;
        if (!largest || held.bytes > context->report->usage.by_site[largest - catalog->sites].bytes)
            largest = site;
    }
    if (!largest)
        return true;
    held_lines_rank(&holders, catalog);
    char counts[128] = "", size[32] = "";
    append_count(counts, sizeof counts, memory.count, "allocation");
    append_count(counts, sizeof counts, handles, "handle");
    if (memory.bytes)
        text_append(size, sizeof size, "%s in ", size_text(memory.bytes).text);
    struct finding *finding =
        finding_add(context, SEVERITY_NOTE, largest, memory.bytes, "%s%s %s never freed, most from %s%s",
                    size, counts, memory.bytes || memory.count + handles == 1 ? "was" : "were",
                    site_action(largest), site_suffix(catalog, largest).text);
    for (ptrdiff_t i = 0; i < MIN(arrlen(holders), MOST_LISTED); i++)
        FINDING_SAY(finding->evidence, "%s (%s×) at %s", size_text(holders[i].holding.bytes).text,
                    count_text(holders[i].holding.count).text,
                    line_text(catalog, holders[i].line, false).text);
    FINDING_SAY(finding->fixes, "free or destroy them before exit");
    arrfree(holders);
    return true;
}

const struct finding_kind unfreed_finding = {"unfreed", .detect = detect};
