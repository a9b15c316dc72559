#include "report/findings/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "report/remedies/devices.h"
#include "report/remedies/table.h"
#include "trace/model/rescue_text.h"

// A failure goes to the first that can explain it.
#define FINDING_KINDS(ROW)                                                                                   \
    ROW(illegal_address)                                                                                     \
    ROW(device_assert)                                                                                       \
    ROW(stale_pointer)                                                                                       \
    ROW(starved_outside_pool)                                                                                \
    ROW(oversized_request)                                                                                   \
    ROW(held_by_exception)                                                                                   \
    ROW(held_by_notebook)                                                                                    \
    ROW(fragmentation)                                                                                       \
    ROW(other_process)                                                                                       \
    ROW(pinned_cache)                                                                                        \
    ROW(leak)                                                                                                \
    ROW(outlier_step)                                                                                        \
    ROW(out_of_capacity)                                                                                     \
    ROW(allocator_unsupported)                                                                               \
    ROW(fork_after_init)                                                                                     \
    ROW(rescued)                                                                                             \
    ROW(caught_oom)                                                                                          \
    ROW(deferred_free)                                                                                       \
    ROW(hidden_memory)                                                                                       \
    ROW(stream_cache)                                                                                        \
    ROW(setting_ignored)                                                                                     \
    ROW(stray_context)                                                                                       \
    ROW(pinned_rounding)                                                                                     \
    ROW(unfreed)

#define DECLARE(name) extern const struct finding_kind name##_finding;
#define ADDRESS(name) &name##_finding,
FINDING_KINDS(DECLARE)
static const struct finding_kind *const kinds[] = {FINDING_KINDS(ADDRESS)};

const char *finding_kind_at(size_t place)
{
    return place < COUNT_OF(kinds) ? kinds[place]->name : NULL;
}

static size_t place_of(const char *name)
{
    size_t place = 0;
    while (place < COUNT_OF(kinds) && !text_equal(kinds[place]->name, name))
        place++;
    return place;
}

const char *finding_kind_named(const char *name)
{
    return finding_kind_at(place_of(name));
}

enum finding_needs finding_kind_needs(const char *name)
{
    return kinds[place_of(name)]->needs;
}

// Of a GPU's errors, a fault ends the job whatever came before it, and otherwise the last failure does.
static bool is_graver(const struct finding *one, const struct finding *other)
{
    if (one->severity != other->severity || one->gpu != other->gpu)
        return one->severity < other->severity;
    return one->severity == SEVERITY_ERROR && other->failure_event &&
           (!one->failure_event || one->failure_event > other->failure_event);
}

static void put_gravest_first(struct report *report)
{
    struct finding *sorted = NULL;
    for (enum severity severity = SEVERITY_ERROR; severity <= SEVERITY_NOTE; severity++) {
        FOR_EACH (finding, report->findings) {
            ptrdiff_t at = arrlen(sorted);
            while (finding->severity == severity && at && is_graver(finding, &sorted[at - 1]))
                at--;
            if (finding->severity == severity)
                arrins(sorted, at, *finding);
        }
    }
    arrfree(report->findings);
    report->findings = sorted;
}

struct finding_context *findings_start(struct trace *trace, struct report *report,
                                       struct followers *followers, struct error *error)
{
    struct finding_context *contexts = NULL;
    for (row_id gpu = 1; gpu < arrlen(report->gpus); gpu++) {
        struct finding_context context = {trace,
                                          report->catalog,
                                          report,
                                          &report->gpus[gpu],
                                          &report->failures.gpus[gpu],
                                          error,
                                          heap_zeroed(COUNT_OF(kinds), sizeof(void *))};
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (!kinds[i]->watch)
                continue;
            context.evidence[i] = heap_zeroed(1, kinds[i]->evidence_size);
            struct follower follower = kinds[i]->watch(&context, context.evidence[i]);
            follower.gpu = gpu;
            followers_add(followers, follower);
        }
        arrput(contexts, context);
    }
    return contexts;
}

bool findings_detect(struct report *report, struct finding_context *contexts)
{
    FOR_EACH (context, contexts) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            context->kind = kinds[i];
            if (!kinds[i]->detect(context, context->evidence[i]))
                return false;
        }
    }
    FOR_EACH (finding, report->findings)
        FOR_EACH (fix, finding->fixes)
            devices_aim(report->catalog, finding->gpu, fix);
    put_gravest_first(report);
    return true;
}

void findings_end(struct finding_context *contexts)
{
    FOR_EACH (context, contexts) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (kinds[i]->forget)
                kinds[i]->forget(context->evidence[i]);
            free(context->evidence[i]);
        }
        free(context->evidence);
    }
    arrfree(contexts);
}

struct finding *finding_add(struct finding_context *context, enum severity severity, const struct site *site,
                            uint64_t bytes, const char *format, ...)
{
    char summary[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(summary, sizeof summary, format, arguments);
    va_end(arguments);
    arrput(context->report->findings,
           ((struct finding){.kind = context->kind->name,
                             .severity = severity,
                             .gpu = context->gpu->gpu,
                             .line = site ? site->line : 0,
                             .frame = site ? frame_explaining(context->catalog, site) : 0,
                             .backward = site && site->backward,
                             .bytes = bytes,
                             .summary = heap_copy(summary)}));
    return &arrlast(context->report->findings);
}

bool context_is_open(const struct finding_context *context, const struct failure *failure)
{
    return failure->attempt && !failure->attempt->survived &&
           !context->explained[failure == &context->gpu->starved_call];
}

void context_close(struct finding_context *context, const struct failure *failure, struct finding *finding)
{
    context->explained[failure == &context->gpu->starved_call] = true;
    finding->failure_event = failure->cause.number;
    finding->of_failed_request = failure == &context->gpu->failed_request;
    const struct event *refusal = rescues_refusal(&context->gpu->rescues, &failure->cause);
    if (refusal)
        FINDING_SAY(finding->evidence, "--rescue could not save it: %s.", rescue_means(refusal).text);
    else if (context->gpu->rescues.asked && failure->cause.type == EVENT_LIBRARY_FAILURE)
        FINDING_SAY(finding->evidence,
                    "--rescue could not save it: no driver call failed that could be repeated.");
}

row_id context_settable_pool(const struct finding_context *context)
{
    FOR_EACH (pool, catalog_pools_on(context->catalog, context->gpu->gpu))
        if (remedies_of(context->catalog->pools[*pool].framework)->settings_line &&
            catalog_pool_counts(context->catalog, *pool))
            return *pool;
    return 0;
}

static bool shares_its_gpu(const struct catalog *catalog, row_id pool)
{
    for (row_id id = 1; id < arrlen(catalog->pools); id++)
        if (id != pool && catalog->pools[id].gpu == catalog->pools[pool].gpu &&
            catalog_pool_counts(catalog, id))
            return true;
    return false;
}

void finding_offer_replay(const struct finding_context *context, struct finding *finding, row_id pool,
                          const char *format, ...)
{
    const struct catalog *catalog = context->catalog;
    const struct gpu *gpu = &catalog->gpus[context->gpu->gpu];
    char which[128] = "", options[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(options, sizeof options, format, arguments);
    va_end(arguments);
    if (arrlen(catalog->gpus) > 2)
        text_append(which, sizeof which, " --rank=%d --gpu=%d", replay_rank_of(catalog, gpu->process),
                    gpu->ordinal);
    if (catalog_pool_counts(catalog, pool) && shares_its_gpu(catalog, pool))
        text_append(which, sizeof which, " --pool=%s", text_shell_word(catalog->pools[pool].name).text);
    FINDING_SAY(finding->replays, "gpumem replay %s%s %s", text_shell_word(context->report->path).text, which,
                options);
}

const struct site *failure_site(const struct failure *failure)
{
    return failure->report.site ? failure->report.site : failure->cause.site;
}

bool failure_is_at_limit(const struct catalog *catalog, const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    return catalog->pools[cause->site->pool].limit && cause->free_bytes > cause->size;
}

struct line_text failure_status(const struct failure *failure)
{
    const struct event *seen = failure->report.site ? &failure->report : &failure->cause;
    struct line_text status = {""};
    if (seen->text)
        text_append(status.text, sizeof status.text, "%s", seen->text);
    else if (seen->status)
        text_append(status.text, sizeof status.text, "status %d", seen->status);
    return status;
}

void say_pool_state(const struct catalog *catalog, const struct pool_state *state, struct finding *finding)
{
    const struct pool *pool = &catalog->pools[state->pool];
    if (!pool_shows_segments(pool)) {
        FINDING_SAY(finding->evidence, "%s had %s in use.", pool_title(pool),
                    size_text(state->level.requested).text);
        return;
    }
    if (pool_is_sized_once(pool)) {
        FINDING_SAY(finding->evidence, "%s held %s: %s in use%s, and %s idle that it keeps.",
                    pool_title(pool), size_text(state->level.reserved).text,
                    size_text(state->level.requested).text, pool->opaque ? " by its own count" : "",
                    size_text(state->releasable + state->stuck).text);
        return;
    }
    char waiting[64] = "", set_apart[96] = "";
    if (state->set_apart)
        text_append(set_apart, sizeof set_apart, ", %s idle in the private pools of CUDA graphs or MemPools",
                    size_text(state->set_apart).text);
    if (state->waiting)
        text_append(waiting, sizeof waiting, " %s freed and waiting for a stream,",
                    size_text(state->waiting).text);
    FINDING_SAY(
        finding->evidence, "%s held %s: %s live,%s %s idle and releasable, %s stuck in split segments%s.",
        pool_title(pool), size_text(state->level.reserved).text,
        size_text(state->level.requested - state->waiting).text, waiting, size_text(state->releasable).text,
        size_text(state->stuck - state->set_apart).text, set_apart);
}

void say_held_lines(const struct catalog *catalog, const char *heading, const struct held_line *holders,
                    struct finding *finding)
{
    if (!holders || (arrlen(holders) == 1 && !holders->line))
        return;
    char list[2400] = "";
    for (ptrdiff_t i = 0; i < MIN(arrlen(holders), 3); i++)
        text_append(list, sizeof list, "%s%s at %s", i ? ", " : "", size_text(holders[i].holding.bytes).text,
                    held_line_text(catalog, &holders[i]).text);
    FINDING_SAY(finding->evidence, "%s: %s.", heading, list);
}
