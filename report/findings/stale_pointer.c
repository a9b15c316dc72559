// Work used memory that was freed, too short or not yet allocated. This needs `record --access`.
#include "report/findings/findings.h"
#include "report/remedies/table.h"
#include "trace/follow/bad_accesses.h"
#include "trace/model/julia.h"

enum {
    MOST_REPORTED = 4
};

static bool alike(const struct access *a, const struct access *b)
{
    return a->state == b->state && a->site->line == b->site->line &&
           a->allocation.site->line == b->allocation.site->line;
}

static struct line_text user_text(const struct catalog *catalog, const struct access *access)
{
    struct line_text text = {""};
    if (access->parameter)
        text_append(text.text, sizeof text.text, "parameter %d of kernel %.100s", access->parameter,
                    access->kernel ? access->kernel : "?");
    else
        text_append(text.text, sizeof text.text, "%s",
                    text_starts(access->site->call, "cuGraph") ? "a copy" : site_action(access->site));
    text_append(text.text, sizeof text.text, "%s at %s",
                text_starts(access->site->call, "cuGraph") ? ", in the graph launched" : "",
                site_text(catalog, access->site).text);
    return text;
}

static void describe_reuse(struct finding_context *context, const struct access *access)
{
    const struct catalog *catalog = context->catalog;
    const struct foreign_work *work = &access->overtaken;
    struct finding *finding = finding_add(
        context, SEVERITY_WARNING, work->site, access->allocation.size,
        "memory that was allocated at %s was freed and reused while %.100s at %s, on another stream, may still have been using it",
        site_text(catalog, work->allocation_site).text, work->kernel ? work->kernel : site_action(work->site),
        site_text(catalog, work->site).text);
    if (work->free_site)
        FINDING_SAY(finding->evidence, "It was freed at %s.", site_text(catalog, work->free_site).text);
    FINDING_SAY(finding->evidence,
                "Its block went to the request at %s, and %s uses that with no wait for the other stream.",
                site_text(catalog, access->allocation.site).text, user_text(catalog, access).text);
    const char *fix = remedies_of(catalog->pools[work->allocation_site->pool].framework)->other_stream;
    FINDING_SAY(finding->fixes, "%s", fix ? fix : "wait for that other stream before the memory is freed");
}

static void describe(struct finding_context *context, const struct access *access, bool caused_fault)
{
    if (access->overtaken.site) {
        describe_reuse(context, access);
        return;
    }
    static const char *const what[] = {
        [ACCESS_CACHED] =
            "It was in the pool's cache and still mapped, so nothing faults: whoever gets it next is corrupted.",
        [ACCESS_RETURNED] =
            "It had gone back to the driver, so using it faults unless something else is mapped there.",
        [ACCESS_OVERRUN] = "Inside a pool that never faults, and overwrites or reads the next block.",
        [ACCESS_UNORDERED] = "It was allocated on another stream, and nothing made this one wait for that.",
    };
    const struct catalog *catalog = context->catalog;
    const struct site *maker = access->allocation.site;
    char wrong[400] = "";
    if (access->state == ACCESS_OVERRUN)
        text_append(wrong, sizeof wrong, ", and runs %s past its end",
                    size_text(access->offset + 1 - access->allocation.size).text);
    else if (access->state == ACCESS_UNORDERED)
        text_append(wrong, sizeof wrong, ", before that allocation is ordered");
    else
        text_append(wrong, sizeof wrong, " and freed at %s", site_text(catalog, access->free_site).text);
    struct finding *finding = finding_add(
        context, caused_fault ? SEVERITY_ERROR : SEVERITY_WARNING, access->site, access->allocation.size,
        "%s uses %s of %s memory that was allocated at %s%s", user_text(catalog, access).text,
        size_text(access->allocation.size).text,
        maker->kind == KIND_REQUEST ? "pool" : kind_name(maker->kind), site_text(catalog, maker).text, wrong);
    FINDING_SAY(finding->evidence, "%s", what[access->state]);
    if (access->free_site && julia_collected(julia_free_of(catalog, access->free_site)))
        FINDING_SAY(
            finding->evidence,
            "That line only set off Julia's garbage collector, which found no reference to the array and ran its finalizer.");
    if (caused_fault)
        FINDING_SAY(finding->evidence, "The GPU faulted before that work was known to be done.");
    const char *keep_alive = remedies_of(catalog->pools[maker->pool].framework)->keep_alive;
    FINDING_SAY(
        finding->fixes, "%s",
        access->state == ACCESS_OVERRUN ? "correct the copy's size or offset"
        : access->state == ACCESS_UNORDERED
            ? "record an event after the allocation, and cudaStreamWaitEvent on it"
        : keep_alive
            ? keep_alive
            : "keep the memory alive for as long as that work can run: a raw pointer or a graph does not");
    if (access->state != ACCESS_UNORDERED)
        finding_offer_replay(context, finding, maker->pool, "--strategy=guard");
}

// The fault's own finding is the report's first line, so it names this cause and gives its fix.
static void explain_fault(struct finding_context *context, const struct access *culprit)
{
    const struct catalog *catalog = context->catalog;
    const struct finding *own = &arrlast(context->report->findings);
    FOR_EACH (fault, context->report->findings) {
        if (fault->gpu != own->gpu || !text_equal(fault->kind, "illegal-address") || !culprit->free_site)
            continue;
        char *summary = heap_format("%s, after a use of memory that was freed at %s", fault->summary,
                                    site_text(catalog, culprit->free_site).text);
        free(fault->summary);
        fault->summary = summary;
        arrins(fault->fixes, 0, heap_copy(own->fixes[0]));
    }
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    return context->failures->accesses ? bad_accesses_start(evidence, context->gpu->gpu)
                                       : (struct follower){0};
}

static void forget(void *evidence)
{
    bad_accesses_free(evidence);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct bad_accesses *bad = evidence;
    const struct access *culprit = bad_accesses_culprit(bad), *told[MOST_REPORTED];
    size_t count = 0;
    if (culprit) {
        describe(context, culprit, true);
        explain_fault(context, culprit);
    }
    FOR_EACH (access, bad->firsts) {
        bool fresh = access->sure && count < MOST_REPORTED;
        for (size_t i = 0; fresh && i < count; i++)
            fresh = !alike(access, told[i]);
        if (!fresh)
            continue;
        told[count++] = access;
        if (!culprit || !alike(access, culprit))
            describe(context, access, false);
    }
    return true;
}

const struct finding_kind stale_pointer_finding = {
    "stale-pointer", sizeof(struct bad_accesses), watch, forget, detect, .needs = NEEDS_ACCESSES};
