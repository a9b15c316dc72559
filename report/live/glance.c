#include "report/live/glance.h"

#include <stdio.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/live/forecast.h"
#include "report/live/standing.h"

// Cutting a text short may break its last character.
#define SET_TEXT(field, ...)                                                                                 \
    (*(field) = '\0', text_append(field, sizeof(field), __VA_ARGS__), text_clean(field))

struct taking {
    const struct report *report;
    const struct gpu_report *gpu;
    const struct forecasts *forecasts;
    int64_t now_us;
};

static void take_name(struct gpu_glance *glance, const struct catalog *catalog, row_id id)
{
    const struct gpu *gpu = &catalog->gpus[id];
    const struct process *process = &catalog->processes[gpu->process];
    bool has_twin = false, has_sibling = false;
    for (const struct gpu *other = catalog->gpus + 1; other < catalog->gpus + arrlen(catalog->gpus);
         other++) {
        has_sibling |= other != gpu && other->process == gpu->process;
        has_twin |=
            other->process != gpu->process && catalog->processes[other->process].rank == process->rank;
    }
    char *name = glance->name;
    glance->rank = process->rank;
    if (process->rank >= 0)
        text_append(name, sizeof glance->name, "rank %d", process->rank);
    if (has_twin)
        text_append(name, sizeof glance->name, "%sprocess %d", *name ? ", " : "", process->pid);
    if (has_sibling || !*name)
        text_append(name, sizeof glance->name, "%sGPU %d", *name ? ", " : "", gpu->ordinal);
}

static void add_part(struct glance_parts *parts, const char *name, uint64_t bytes)
{
    int at = parts->count;
    while (at && parts->all[at - 1].bytes < bytes)
        at--;
    if (!bytes || at == GLANCE_PARTS)
        return;
    parts->count = MIN(parts->count + 1, GLANCE_PARTS);
    memmove(&parts->all[at + 1], &parts->all[at], (size_t)(parts->count - 1 - at) * sizeof *parts->all);
    SET_TEXT(parts->all[at].name, "%s", name ? name : "other libraries");
    parts->all[at].bytes = bytes;
}

static void take_moment(struct gpu_glance *glance, const struct taking *taking)
{
    const struct catalog *catalog = taking->report->catalog;
    const char *name;
    const struct moment *moment = gpu_report_moment(taking->gpu, &name);
    SET_TEXT(glance->moment, "%s", moment == &taking->gpu->chosen ? "" : name);
    glance->total = catalog->gpus[taking->gpu->gpu].total_bytes;
    glance->others = moment->ledger.others_bytes;
    int64_t process = 0;
    FOR_EACH (account, moment->ledger.accounts) {
        process += account->bytes;
        if (account->bytes >= (int64_t)(MIB / 2))
            add_part(&glance->owners, account_title(account, catalog), (uint64_t)account->bytes);
    }
    glance->process = moment->ledger.checks ? (uint64_t)MAX(process, 0) : 0;
    uint64_t roles[ROLE_COUNT] = {0};
    bool has_roles = false;
    FOR_EACH (pool, taking->report->pools) {
        const struct pool_state *state = moment_pool(moment, pool->pool);
        if (!state)
            continue;
        glance->level.requested += state->level.requested;
        glance->level.reserved += state->level.reserved;
        glance->limit = MAX(glance->limit, catalog->pools[pool->pool].limit);
        has_roles |= contents_has_roles(&pool->contents);
        for (enum tensor_role role = 0; role < ROLE_COUNT; role++)
            roles[role] += pool->contents.roles[role];
    }
    for (enum tensor_role role = 0; has_roles && role < ROLE_COUNT; role++)
        if (roles[role] > glance->level.requested / 1000)
            add_part(&glance->roles, role_name(role), roles[role]);
}

static void take_timeline(struct gpu_glance *glance, const struct taking *taking)
{
    const struct catalog *catalog = taking->report->catalog;
    glance->to_us = catalog->run.finished ? taking->gpu->stop_us : taking->now_us;
    glance->from_us = glance->to_us;
    FOR_EACH (pool, taking->report->pools) {
        if (catalog->pools[pool->pool].gpu == taking->gpu->gpu && pool->timeline.changes) {
            glance->from_us = MIN(glance->from_us, pool->timeline.bins->time_us);
            glance->to_us = MAX(glance->to_us, pool->timeline.end_us);
        }
    }
    double stretch_us = (double)(glance->to_us - glance->from_us) / GLANCE_MOMENTS;
    FOR_EACH (pool, taking->report->pools) {
        for (int i = 0; catalog->pools[pool->pool].gpu == taking->gpu->gpu && i < GLANCE_MOMENTS; i++) {
            struct level high = timeline_between(&pool->timeline, glance->from_us + (int64_t)(stretch_us * i),
                                                 glance->from_us + (int64_t)(stretch_us * (i + 1)));
            glance->timeline[i].requested += high.requested;
            glance->timeline[i].reserved += high.reserved;
        }
    }
}

static const struct forecast *forecast_of(const struct taking *taking, const struct growth *growth)
{
    FOR_EACH (forecast, taking->forecasts->all)
        if (forecast->growth == growth)
            return forecast;
    return NULL;
}

// While the job runs, growth that has ended is no news, unless it ended in a failure.
static void take_growth(struct gpu_glance *glance, const struct taking *taking, const struct growth *growth)
{
    const struct catalog *catalog = taking->report->catalog;
    const struct forecast *forecast = forecast_of(taking, growth);
    if (!forecast && !growth->ends_in_failure && !catalog->run.finished)
        return;
    struct held_line *lines = NULL;
    FOR_EACH (source, growth->sources)
        held_lines_add(&lines, source->site, (struct holding){source->bytes, 1});
    held_lines_rank(&lines, catalog);
    FOR_EACH (line, lines) {
        if (glance->growth_count == GLANCE_GROWTHS || line->holding.bytes < MIB)
            break;
        struct glance_growth *taken = &glance->growths[glance->growth_count++];
        double share = (double)line->holding.bytes / (double)MAX(growth->bytes, 1);
        bool timed = forecast && line == lines && forecast->room && !growth->is_cache;
        taken->bytes = line->holding.bytes;
        SET_TEXT(taken->text, "%s: %s more with each %s%s%s", held_line_text(catalog, line).text,
                 size_text((uint64_t)(MIN(share, 1) * (double)growth->rate)).text,
                 unit_name(growth->is_cache ? UNIT_TOKEN : growth->loop->unit, 1),
                 timed ? "; at this rate " : "", timed ? forecast_text(catalog, forecast).text : "");
    }
    arrfree(lines);
}

static const struct forecast *pressing_forecast(const struct taking *taking, const struct finding *finding)
{
    FOR_EACH (forecast, taking->forecasts->all)
        if (forecast->finding == finding && forecast->is_pressing)
            return forecast;
    return NULL;
}

static struct line_text phase_remark(const struct gpu_report *gpu, const struct finding *finding)
{
    struct line_text remark = {""};
    const char *const *names = gpu->failure_phase.names;
    for (size_t i = 0;
         finding->severity == SEVERITY_ERROR && i < COUNT_OF(gpu->failure_phase.names) && names[i]; i++)
        text_append(remark.text, sizeof remark.text, "%s%.150s", i ? " > " : "; it failed in ", names[i]);
    return remark;
}

// Until a job ends, a list of its results looks like a leak. So a warning of one needs a forecast's grounds,
// and its fix a proviso.
static void take_finding(struct gpu_glance *glance, const struct taking *taking,
                         const struct finding *finding)
{
    const struct catalog *catalog = taking->report->catalog;
    const struct forecast *forecast = pressing_forecast(taking, finding);
    if (finding->severity == SEVERITY_ERROR && !error_stands(taking->report, finding, taking->now_us)) {
        glance->unsettled = true;
        return;
    }
    if (finding->severity == SEVERITY_NOTE || glance->finding_count == GLANCE_FINDINGS ||
        (finding->severity == SEVERITY_WARNING && text_equal(finding->kind, "leak") && !forecast &&
         !catalog->run.finished))
        return;
    struct glance_finding *taken = &glance->findings[glance->finding_count++];
    taken->severity = finding->severity;
    taken->line = finding->line;
    taken->foresees = forecast;
    SET_TEXT(taken->kind, "%s", finding->kind);
    if (forecast)
        SET_TEXT(taken->summary, "at this rate %s: %s", forecast_text(catalog, forecast).text,
                 finding->summary);
    else
        SET_TEXT(taken->summary, "%s%s", finding->summary, phase_remark(taking->gpu, finding).text);
    for (ptrdiff_t i = 0; i < MIN(arrlen(finding->fixes), forecast ? 1 : GLANCE_FIXES); i++)
        SET_TEXT(taken->fixes[i], "%s%s", forecast ? "unless the job will need all that, " : "",
                 finding->fixes[i]);
}

static void take_gpu(struct gpu_glance *glance, const struct taking *taking)
{
    take_name(glance, taking->report->catalog, taking->gpu->gpu);
    take_moment(glance, taking);
    take_timeline(glance, taking);
    FOR_EACH (growth, taking->gpu->growths.all)
        take_growth(glance, taking, growth);
    FOR_EACH (finding, taking->report->findings)
        if (finding->gpu == taking->gpu->gpu)
            take_finding(glance, taking, finding);
}

struct glance *glance_take(struct trace *trace, const struct report *report, int64_t now_us)
{
    const struct run *run = &report->catalog->run;
    struct glance head = {.finished = run->finished,
                          .complete = catalog_complete(report->catalog),
                          .exit_status = run->exit_status,
                          .now_us = MAX(now_us, 0),
                          .gpu_count = (int)arrlen(report->gpus) - 1,
                          .first_gpu = MAX(report->first_gpu - 1, 0)};
    SET_TEXT(head.command, "%s", run->command ? run->command : "");
    struct glance *glance = heap_zeroed(1, glance_size(&head));
    *glance = head;
    struct forecasts forecasts = {0};
    struct followers followers = {0};
    if (!run->finished)
        followers_add(&followers, forecasts_start(&forecasts, report));
    if (followers_pass(&followers, trace, &glance->error)) {
        forecasts_finish(&forecasts, now_us);
        FOR_EACH (gpu, report->gpus)
            if (gpu->gpu)
                take_gpu(&glance->gpus[gpu->gpu - 1], &(struct taking){report, gpu, &forecasts, head.now_us});
    }
    forecasts_free(&forecasts);
    return glance;
}

size_t glance_size(const struct glance *glance)
{
    return sizeof *glance + (size_t)glance->gpu_count * sizeof *glance->gpus;
}

// The rank that a report would be about goes first, as another's failure may only follow from its own.
const struct glance_finding *glance_news(const struct glance *glance, const struct gpu_glance **gpu)
{
    const struct glance_finding *warning = NULL;
    for (int i = 0; i < glance->gpu_count; i++) {
        const struct gpu_glance *each = &glance->gpus[(glance->first_gpu + i) % glance->gpu_count];
        for (int j = 0; j < each->finding_count; j++) {
            const struct glance_finding *finding = &each->findings[j];
            if (finding->severity == SEVERITY_ERROR) {
                *gpu = each;
                return finding;
            }
            if (finding->foresees && !warning) {
                *gpu = each;
                warning = finding;
            }
        }
    }
    return warning;
}

bool glance_is_unsettled(const struct glance *glance)
{
    for (int i = 0; i < glance->gpu_count; i++)
        if (glance->gpus[i].unsettled)
            return true;
    return false;
}
