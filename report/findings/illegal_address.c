// A fault on the GPU. It is asynchronous and sticky: whichever call comes next reports it, and so does every
// later one. A device-side assert comes the same way, and is told apart only by its status.
#include "report/findings/findings.h"

#include "lib/array.h"
#include "trace/model/fatal.h"

#define ASSERT_STATUS "CUDA_ERROR_ASSERT"

enum {
    MOST_LISTED = 5
};

// The statuses that say more than that a kernel used a bad address.
static const struct meaning {
    int status;
    const char *cause, *fix;
} meanings[] = {
    {CUDA_ERROR_MISALIGNED_ADDRESS, NULL,
     "align the kernel's pointers to what it loads, such as 16 bytes for a float4: "
     "a slice that starts inside an array may not be aligned, and a copy of it is"},
    {CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel ran for longer than the GPU's watchdog allows",
     "split the kernel's work over several launches, or use a GPU that drives no display"},
    {CUDA_ERROR_HARDWARE_STACK_ERROR, "a kernel overran or corrupted its stack",
     "bound the kernel's recursion, or raise cudaLimitStackSize with cudaDeviceSetLimit"},
    {STATUS_TENSOR_MEMORY_LEAK, "a kernel ended without giving back its tensor memory",
     "pair each tcgen05.alloc in the kernel with a tcgen05.dealloc, on every way out of it"},
    {STATUS_CONTAINED, "work made a bad access to another GPU's memory over NVLink, or the hardware failed",
     "check that the other GPU's memory and its process were still alive; if so, look for Xid errors in dmesg"},
    {CUDA_ERROR_ECC_UNCORRECTABLE, "the GPU's memory had a hardware error",
     "run the job on another GPU, and check this one with nvidia-smi -q -d ECC,ROW_REMAPPER"},
    {CUDA_ERROR_NVLINK_UNCORRECTABLE, "a link between GPUs had a hardware error",
     "run the job on other GPUs, and check these with nvidia-smi nvlink -e"},
    {CUDA_ERROR_MPS_CLIENT_TERMINATED, "the MPS server ended this process's use of the GPU",
     "find who ran terminate_client in MPS's control.log and server.log, and start the job again"},
    {CUDA_ERROR_EXTERNAL_DEVICE, "a device outside the GPU, with which it shares data, reported an error",
     "check the device that signals the job's external semaphores, and start the job again"},
};

static const struct meaning *meaning_of(int status)
{
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].status == status)
            return &meanings[i];
    return NULL;
}

// Work of one kernel or call from one line.
struct suspect {
    const struct site *site;
    const char *kernel;
    uint64_t count;
    int64_t last_us;
};

struct crash {
    struct event first;
    struct suspect *suspects;
    uint64_t forgotten;       // older work that the recorder no longer had
    struct event repeated_by; // the first allocation to fail after it
    struct event returned;    // the last memory to go back to the driver before it
    const struct site *managed;
    uint64_t live_managed;
};

static void add_suspect(struct crash *fault, const struct event *event)
{
    fault->forgotten += event->size;
    FOR_EACH (known, fault->suspects) {
        if (known->kernel == event->text && known->site->call == event->site->call &&
            known->site->line == event->site->line) {
            known->count++;
            known->last_us = MAX(known->last_us, event->time_us);
            return;
        }
    }
    arrput(fault->suspects, ((struct suspect){event->site, event->text, 1, event->time_us}));
}

static bool follow(void *context, const struct event *event)
{
    struct crash *fault = context;
    if (event_is_fatal(event)) {
        *(fault->first.site ? &fault->repeated_by : &fault->first) = *event;
        return !fault->repeated_by.site;
    }
    if (event->type == EVENT_WORK)
        add_suspect(fault, event);
    if (!event->allocation || fault->first.site)
        return true;
    const struct site *origin = event->allocation->site;
    if (origin->kind == KIND_MANAGED && event->type != EVENT_FREE) {
        fault->live_managed += event->type == EVENT_ALLOCATE ? event->size : -event->size;
        fault->managed = origin;
    }
    if (event->type == EVENT_FREE && (kind_fills_pools(origin->kind) || origin->kind == KIND_MAPPING) &&
        origin->kind != KIND_PHYSICAL && !origin->library)
        fault->returned = *event;
    return true;
}

// The program's own kernels are tried far less than its libraries', and the driver checks a copy's bounds.
enum distrust {
    DISTRUST_COPY,
    DISTRUST_LIBRARY_KERNEL,
    DISTRUST_GRAPH,
    DISTRUST_OWN_KERNEL,
};

static enum distrust distrust(const struct suspect *suspect)
{
    if (!suspect->kernel)
        return text_starts(suspect->site->call, "cuGraph") ? DISTRUST_GRAPH : DISTRUST_COPY;
    return suspect->site->library || kernel_is_well_tried(suspect->kernel) ? DISTRUST_LIBRARY_KERNEL
                                                                           : DISTRUST_OWN_KERNEL;
}

// What sets the first of several suspects apart, or null. To have come last is no evidence, and libraries'
// kernels assert as often as any.
static const char *why_chief(const struct crash *fault, bool asserted)
{
    if (arrlen(fault->suspects) < 2 || fault->forgotten)
        return NULL;
    enum distrust first = distrust(&fault->suspects[0]), second = distrust(&fault->suspects[1]);
    if (first != DISTRUST_COPY && second == DISTRUST_COPY)
        return "All but the first were copies and fills, whose bounds the driver checks.";
    if (first > DISTRUST_LIBRARY_KERNEL && second == DISTRUST_LIBRARY_KERNEL && !asserted)
        return "All but the first were copies, or kernels of well-tried libraries.";
    return NULL;
}

static int most_suspect_first(const void *a, const void *b)
{
    int order = COMPARE(distrust(b), distrust(a));
    return order ? order
                 : COMPARE(((const struct suspect *)b)->last_us, ((const struct suspect *)a)->last_us);
}

static bool is_nameless(const struct catalog *catalog, const struct site *site)
{
    return !catalog->frames[site->line].file && !catalog->frames[site->line].function;
}

static struct line_text suspect_text(const struct catalog *catalog, const struct suspect *suspect)
{
    struct line_text text = {""};
    text_append(text.text, sizeof text.text, "%s%.100s", suspect->kernel ? "kernel " : "",
                suspect->kernel ? suspect->kernel : site_action(suspect->site));
    if (!is_nameless(catalog, suspect->site))
        text_append(text.text, sizeof text.text, " at %s", site_text(catalog, suspect->site).text);
    return text;
}

static void say_suspects(const struct catalog *catalog, const struct crash *fault, struct finding *finding)
{
    ptrdiff_t count = arrlen(fault->suspects);
    if (count > 1 || (count && fault->forgotten))
        FINDING_SAY(
            finding->evidence,
            "Issued since the last successful synchronisation, with the program's own kernels first:");
    for (ptrdiff_t i = 0; (count > 1 || fault->forgotten) && i < MIN(count, MOST_LISTED); i++)
        FINDING_SAY(finding->evidence, "  %s (%s×)", suspect_text(catalog, &fault->suspects[i]).text,
                    count_text(fault->suspects[i].count).text);
    if (count > MOST_LISTED)
        FINDING_SAY(finding->evidence, "  and %td more", count - MOST_LISTED);
    if (fault->forgotten)
        FINDING_SAY(finding->evidence, "%s older launches and copies were not kept.",
                    count_text(fault->forgotten).text);
    if (count && is_nameless(catalog, fault->suspects->site))
        FINDING_SAY(finding->evidence,
                    "The program's frames have no names, as in JIT-compiled code, so go by the kernel's.");
    if (count != 1 || fault->forgotten)
        FINDING_SAY(finding->fixes, "to narrow it to one kernel: gpumem record --sync -- %s",
                    catalog->run.command ? catalog->run.command : "COMMAND");
}

static void say_memory_before(const struct finding_context *context, const struct crash *fault,
                              struct finding *finding)
{
    const struct catalog *catalog = context->catalog;
    if (fault->returned.site)
        FINDING_SAY(finding->evidence,
                    "The last memory to go back to the driver before it was %s, by %s at %s.",
                    size_text(fault->returned.size).text, site_action(fault->returned.site),
                    site_text(catalog, fault->returned.site).text);
    bool pooled = context->report->peaks.kinds[KIND_REQUEST].allocations ||
                  context->report->peaks.kinds[KIND_ASYNC].allocations;
    if (fault->live_managed && pooled)
        FINDING_SAY(finding->evidence,
                    "%s of managed memory was live among the pool's allocations, the latest from %s.",
                    size_text(fault->live_managed).text, site_text(catalog, fault->managed).text);
}

static void say_messengers(const struct catalog *catalog, const struct crash *fault,
                           const struct suspect *prime, struct finding *finding)
{
    const struct site *first = fault->first.site;
    if (!prime || first->call != prime->site->call || first->line != prime->site->line)
        FINDING_SAY(finding->evidence, "%s at %s only reported it.", site_action(first),
                    site_text(catalog, first).text);
    if (fault->repeated_by.site)
        FINDING_SAY(finding->evidence, "Every later call repeats it, so %s at %s is not at fault.",
                    site_action(fault->repeated_by.site), site_text(catalog, fault->repeated_by.site).text);
}

static void describe_external(struct finding_context *context, const struct crash *fault)
{
    const struct event *first = &fault->first;
    const struct meaning *meaning = meaning_of(first->status);
    struct finding *finding = finding_add(context, SEVERITY_ERROR, first->site, 0, "%s: %s",
                                          first->text ? first->text : "a fatal error", meaning->cause);
    FINDING_SAY(finding->evidence, "It came from outside the program, so no kernel or pointer is to blame.");
    say_messengers(context->catalog, fault, NULL, finding);
    FINDING_SAY(finding->fixes, "%s", meaning->fix);
}

static void describe(struct finding_context *context, const struct crash *fault)
{
    const struct catalog *catalog = context->catalog;
    const struct event *first = &fault->first;
    bool asserted = text_equal(first->text, ASSERT_STATUS);
    bool sure = arrlen(fault->suspects) == 1 && !fault->forgotten;
    const struct suspect *prime = arrlen(fault->suspects) ? fault->suspects : NULL;
    const struct meaning *meaning = meaning_of(first->status);
    // The driver's checks of a copy do not reach to another GPU.
    const char *reason = first->status == STATUS_CONTAINED ? NULL : why_chief(fault, asserted);
    struct finding *finding = finding_add(context, SEVERITY_ERROR, prime ? prime->site : first->site, 0,
                                          "%s%s%s", first->text ? first->text : "a fault on the GPU",
                                          sure     ? " in "
                                          : reason ? "; the chief suspect is "
                                          : prime  ? " in one of several launches"
                                                   : ", with no unfinished work on record",
                                          prime && (sure || reason) ? suspect_text(catalog, prime).text : "");
    if (meaning)
        FINDING_SAY(finding->fixes, "%s", meaning->fix);
    if (meaning && meaning->cause)
        FINDING_SAY(finding->evidence, "This status means that %s.", meaning->cause);
    if (sure)
        FINDING_SAY(finding->evidence, "Nothing else was issued since the last successful synchronisation.");
    say_messengers(catalog, fault, prime, finding);
    say_suspects(catalog, fault, finding);
    if (reason)
        FINDING_SAY(finding->evidence, "%s", reason);
    if (meaning)
        return;
    if (!asserted)
        say_memory_before(context, fault, finding);
    FINDING_SAY(
        finding->fixes, "%s",
        asserted
            ? "read the assertion's text on standard error: most often an index or a label is out of range"
        : context->failures->accesses
            ? "check its indices, and any pointers that it loads from GPU memory"
            : "check its indices; `gpumem record --access` shows whether its pointers were live");
}

// Both kinds gather the same evidence, and each only where the fault is its own.
static struct follower watch_if(const struct finding_context *context, void *evidence, bool asserted)
{
    bool own =
        context->failures->fault && text_equal(context->failures->fault_name, ASSERT_STATUS) == asserted;
    return (struct follower){own ? follow : NULL, evidence};
}

static struct follower watch_address(const struct finding_context *context, void *evidence)
{
    return watch_if(context, evidence, false);
}

static struct follower watch_assert(const struct finding_context *context, void *evidence)
{
    return watch_if(context, evidence, true);
}

static void forget(void *evidence)
{
    arrfree(((struct crash *)evidence)->suspects);
}

static bool detect(struct finding_context *context, void *evidence)
{
    struct crash *fault = evidence;
    ARRAY_SORT(fault->suspects, most_suspect_first);
    if (status_is_external(fault->first.status))
        describe_external(context, fault);
    else if (fault->first.site)
        describe(context, fault);
    return true;
}

const struct finding_kind illegal_address_finding = {"illegal-address", sizeof(struct crash), watch_address,
                                                     forget, detect};
const struct finding_kind device_assert_finding = {"device-assert", sizeof(struct crash), watch_assert,
                                                   forget, detect};
