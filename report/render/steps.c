#include "report/render/steps.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/lines.h"

enum {
    MOST_LOOPS = 6,
    MOST_FAILURES = 8,
};

static const char *const sort_names[FAILURE_SORTS] = {
    [FAILED_REQUEST] = "request", [FAILED_CALL] = "call", [FAILED_KERNEL] = "kernel"};

// A round is often only a branch that is taken now and then.
static bool is_worth_listing(const struct loop *loop)
{
    return loop->turns >= FEWEST_TELLING_TURNS &&
           (loop->unit != UNIT_ROUND || loop->cycle->key.shape == CYCLE_WHOLE);
}

static int depth_of(const struct loop *loop)
{
    int depth = 0;
    while ((loop = loop->outer))
        depth += is_worth_listing(loop);
    return depth;
}

static const struct loop *ancestor_at(const struct loop *loop, int depth)
{
    while (depth_of(loop) > depth || !is_worth_listing(loop))
        loop = loop->outer;
    return loop;
}

// As an outline: each loop follows the one around it, and neighbours come as they started.
static int in_outline(const void *a, const void *b)
{
    const struct loop *one = *(const struct loop *const *)a, *two = *(const struct loop *const *)b;
    for (int depth = 0; depth <= MIN(depth_of(one), depth_of(two)); depth++) {
        const struct loop *first = ancestor_at(one, depth), *second = ancestor_at(two, depth);
        int order = COMPARE(first->cycle->starts.samples->event, second->cycle->starts.samples->event);
        if (first != second)
            return order ? order : COMPARE(first, second);
    }
    return COMPARE(depth_of(one), depth_of(two));
}

static const struct loop **outline_of(const struct gpu_report *gpu)
{
    const struct loop **listed = NULL;
    // With no stacks, a size that recurs is only roughly a step.
    FOR_EACH (loop,
              gpu->loops.all && gpu->loops.search.tree->gpus[gpu->gpu].has_stacks ? gpu->loops.all : NULL)
        if (is_worth_listing(loop))
            arrput(listed, loop);
    ARRAY_SORT(listed, in_outline);
    return listed;
}

void section_loops(struct document *document, const struct catalog *catalog, const struct gpu_report *gpu)
{
    const struct loop **listed = outline_of(gpu);
    if (listed)
        document_heading(document, "Loops");
    for (ptrdiff_t i = 0; i < MIN(arrlen(listed), MOST_LOOPS); i++) {
        const struct loop *loop = listed[i];
        document_item(document, "%*s%s %s%s%s%s", 2 * depth_of(loop), "", count_text(loop->turns).text,
                      unit_name(loop->unit, loop->turns), depth_of(loop) ? " in all" : "",
                      loop->line ? ", from " : "",
                      loop->line ? line_text(catalog, loop->line, false).text : "");
    }
    if (arrlen(listed) > MOST_LOOPS)
        document_item(document, "and %td more, which --format=json lists", arrlen(listed) - MOST_LOOPS);
    arrfree(listed);
}

void section_failures(struct document *document, const struct catalog *catalog, const struct gpu_report *gpu)
{
    const struct failure_group *groups = gpu->attempts.groups;
    if (!groups || (arrlen(groups) == 1 && groups->count == 1))
        return;
    document_heading(document, "Failures");
    document_table(document, "rlll", "", "", "", "");
    for (const struct failure_group *group = groups; group < groups + MIN(arrlen(groups), MOST_FAILURES);
         group++) {
        document_cell(document, "%s×", count_text(group->count).text);
        if (group->sort == FAILED_KERNEL)
            document_cell(document, "%s", group->status_name ? group->status_name : "a fault on the GPU");
        else
            document_cell(document, "%s%s%s%s", site_action(group->site), group->largest ? " for " : "",
                          group->largest && group->count > 1 ? "up to " : "",
                          group->largest ? size_text(group->largest).text : "");
        document_cell(document, "%s", site_text(catalog, group->site).text);
        document_cell(document, "%s",
                      group->went_on ? "the job went on" : "no step completed after the last");
    }
    document_end_table(document);
    if (arrlen(groups) > MOST_FAILURES)
        document_item(document, "and %td more, which --format=json lists", arrlen(groups) - MOST_FAILURES);
}

static void add_loops(cJSON *list, const struct catalog *catalog, const struct gpu_report *gpu)
{
    const struct loop **listed = outline_of(gpu);
    FOR_EACH (loop, listed) {
        cJSON *object = json_append_object(list);
        json_text(object, "unit", unit_name((*loop)->unit, 1));
        json_count(object, "turns", (*loop)->turns);
        json_count(object, "depth", (uint64_t)depth_of(*loop));
        json_line(object, catalog, (*loop)->line, false);
        json_gpu(object, catalog, gpu->gpu);
    }
    arrfree(listed);
}

static void add_failures(cJSON *list, const struct catalog *catalog, const struct gpu_report *gpu)
{
    FOR_EACH (group, gpu->attempts.groups) {
        cJSON *object = json_append_object(list);
        json_text(object, "kind", sort_names[group->sort]);
        json_count(object, "count", group->count);
        cJSON_AddBoolToObject(object, "went_on", group->went_on);
        json_count(object, "bytes", group->largest);
        json_text(object, "call", group->site->entry ? group->site->entry : group->site->call);
        json_text(object, "status_name", group->status_name);
        json_count(object, "event", (uint64_t)group->last_event);
        json_line(object, catalog, group->site->line, group->site->backward);
        json_gpu(object, catalog, gpu->gpu);
    }
}

void json_steps(cJSON *document, const struct report *report)
{
    cJSON *loops = cJSON_AddArrayToObject(document, "loops"),
          *failures = cJSON_AddArrayToObject(document, "failures");
    FOR_EACH (gpu, report->gpus) {
        add_loops(loops, report->catalog, gpu);
        add_failures(failures, report->catalog, gpu);
    }
    cJSON_AddBoolToObject(document, "too_short_for_leaks", job_too_short(report->job));
}
