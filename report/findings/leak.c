// What a line holds grows steadily from step to step, to the end of the loop.
//
// The loop is cut into windows, and a line's floor is the least that it held in each. Floors ignore whatever
// comes and goes within a step, and what is freed as the program ends.
#include "report/analysis/steps.h"
#include "report/findings/findings.h"

enum {
    // The last window is the last step alone, which shows a cache that has only just levelled off.
    WINDOWS = 9,
    FEWEST_HANDLES = 8,
    MOST_REPORTED = 3,
};

struct series {
    struct series_key {
        row_id line;
        uint16_t backward, kind;
        const char *library;
    } key;
    const struct site *site;
    struct holding now, floors[WINDOWS];
    struct holding before; // at the last sign of a step, in thin history
};

struct watch {
    const struct catalog *catalog;
    struct loop loop;
    struct series *series;
    struct {
        const struct site *key;
        ptrdiff_t value;
    } * series_of;
    uint64_t step;
    int window; // -1 before the loop
};

static uint64_t window_start(const struct loop *loop, int window)
{
    return 1 + (loop->steps - 2) * (uint64_t)window / (WINDOWS - 1);
}

static uint64_t between(uint64_t before, uint64_t now, double share)
{
    return share < 1 ? (uint64_t)((double)before + ((double)now - (double)before) * share + 0.5) : now;
}

// Where many steps pass at once, a window may have started partway through them.
static void take_steps(struct watch *watch, uint64_t steps, bool thin)
{
    uint64_t first = watch->step;
    watch->step += steps;
    while (watch->window < WINDOWS - 1 && watch->step >= window_start(&watch->loop, watch->window + 1)) {
        double share = (double)(window_start(&watch->loop, ++watch->window) - first) / (double)steps;
        for (ptrdiff_t i = 0; i < hmlen(watch->series); i++) {
            struct series *series = &watch->series[i];
            series->floors[watch->window] =
                (struct holding){between(series->before.bytes, series->now.bytes, share),
                                 between(series->before.count, series->now.count, share)};
        }
    }
    for (ptrdiff_t i = 0; thin && i < hmlen(watch->series); i++)
        watch->series[i].before = watch->series[i].now;
}

static bool follow(void *context, const struct event *event)
{
    struct watch *watch = context;
    uint64_t steps = loop_steps_in(&watch->loop, event);
    if (steps == 1 && watch->step + 1 == watch->loop.steps)
        return false;
    if (steps)
        take_steps(watch, steps, event->number <= watch->catalog->run.trimmed_event);
    if (!event->allocation || event->type == EVENT_COMPLETE)
        return watch->step < watch->loop.steps;
    ptrdiff_t at = hmget(watch->series_of, event->allocation->site);
    if (at < 0)
        return true;
    struct series *series = &watch->series[at];
    bool born = event->type == EVENT_ALLOCATE;
    series->now.bytes += born ? event->size : -event->size;
    series->now.count += born ? 1 : UINT64_MAX;
    series->site = born ? event->site : series->site;
    if (watch->window >= 0) {
        struct holding *floor = &series->floors[watch->window];
        *floor = (struct holding){MIN(floor->bytes, series->now.bytes), MIN(floor->count, series->now.count)};
    }
    return true;
}

// By count, not by bytes: one tensor that gets larger, such as a key-value cache, is no leak.
static bool grows_steadily(const struct holding *floors)
{
    // The first window may hold the warm-up.
    const struct holding *first = floors + 1, *last = floors + WINDOWS - 1;
    for (const struct holding *floor = first; floor + 2 <= last; floor++)
        if (floor[2].count <= floor->count)
            return false;
    uint64_t gained = last->count - first->count, windows = WINDOWS - 2;
    uint64_t recent = gained >= 2 * windows ? sub_saturating(last->count, last[-1].count) * 2
                                            : sub_saturating(last->count, last[-2].count);
    return last->count > first->count && recent * windows >= gained;
}

// A model is built layer by layer, in a loop that then ends.
static bool builds_a_model(const struct catalog *catalog, const struct site *site)
{
    static const char *const builders[] = {"__init__", "_apply", "from_pretrained", "load", "_load", NULL};
    for (row_id stack = site->stack; stack; stack = catalog->stacks[stack].caller)
        if (text_starts_any(catalog->frames[catalog->stacks[stack].frame].function, builders))
            return true;
    return false;
}

static struct holding growth_of(const struct series *series)
{
    const struct holding *first = series->floors, *last = series->floors + WINDOWS - 1;
    return (struct holding){sub_saturating(last->bytes, first->bytes),
                            sub_saturating(last->count, first->count)};
}

static bool leaks(const struct watch *watch, const struct series *series)
{
    struct holding growth = growth_of(series);
    bool matters = kind_is_handle(series->key.kind) ? growth.count >= FEWEST_HANDLES : growth.bytes >= MIB;
    return matters && grows_steadily(series->floors) &&
           (watch->loop.lasts || !builds_a_model(watch->catalog, series->site));
}

static void describe(struct finding_context *context, const struct loop *loop, const struct series *series)
{
    const struct site *site = series->site;
    struct holding growth = growth_of(series);
    // The first window may hold the warm-up.
    uint64_t rate = sub_saturating(series->floors[WINDOWS - 1].bytes, series->floors[1].bytes) /
                    (window_start(loop, WINDOWS - 1) - window_start(loop, 1));
    struct line_text line =
        site->line || site->backward ? site_text(context->catalog, site) : (struct line_text){"the program"};
    struct finding *finding;
    if (kind_is_handle(site->kind)) {
        finding = finding_add(
            context, SEVERITY_WARNING, site, growth.bytes,
            "%s at %s keeps making %s handles that stay alive: %s over %s steps, costing %s",
            site_action(site), line.text, site->kind == KIND_HANDLE ? site->library : kind_name(site->kind),
            count_text(series->now.count).text, count_text(loop->steps).text,
            size_text(series->now.bytes).text);
        FINDING_SAY(finding->fixes, "make it once and reuse it, or destroy it in each step");
    } else {
        finding = finding_add(context, SEVERITY_WARNING, site, growth.bytes,
                              "%s keeps %s more with each of %s steps%s%s, and had reached %s", line.text,
                              size_text(rate).text, count_text(loop->steps).text, site->call ? ", by " : "",
                              site->call ? site->call : "", size_text(series->now.bytes).text);
        FINDING_SAY(
            finding->fixes, "%s",
            site->kind != KIND_REQUEST
                ? "free what that line allocates in each step"
                : "drop the references to that line's results, or keep them on the host (.item(), .cpu(), .get()); no allocator setting helps");
    }
    FINDING_SAY(finding->evidence,
                "Its live allocations went from %s to %s, and were still growing when the loop ended.",
                count_text(series->floors[0].count).text, count_text(series->floors[WINDOWS - 1].count).text);
}

static int fastest_first(const void *a, const void *b)
{
    return COMPARE(growth_of(b).bytes, growth_of(a).bytes);
}

static struct follower start(const struct finding_context *context, void *evidence)
{
    struct watch *watch = evidence;
    *watch = (struct watch){.catalog = context->catalog, .loop = context->gpu->loop, .window = -1};
    if (!watch->loop.steps)
        return (struct follower){0};
    hmdefault(watch->series_of, -1);
    FOR_EACH (each, context->gpu->sites) {
        const struct site *site = *each;
        struct series_key key = {site->line, site->backward, site->kind, site->library};
        if (!site_follows_program(watch->catalog, site))
            continue;
        if (hmgeti(watch->series, key) < 0)
            hmputs(watch->series, ((struct series){.key = key, .site = site}));
        ptrdiff_t at = hmgeti(watch->series, key);
        hmput(watch->series_of, site, at);
    }
    return (struct follower){follow, watch};
}

static void forget(void *evidence)
{
    struct watch *watch = evidence;
    hmfree(watch->series);
    hmfree(watch->series_of);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct watch *watch = evidence;
    struct series *leaking = NULL;
    for (ptrdiff_t i = 0; i < hmlen(watch->series); i++)
        if (leaks(watch, &watch->series[i]))
            arrput(leaking, watch->series[i]);
    ARRAY_SORT(leaking, fastest_first);
    for (ptrdiff_t i = 0; i < MIN(arrlen(leaking), MOST_REPORTED); i++)
        describe(context, &watch->loop, &leaking[i]);
    arrfree(leaking);
    return true;
}

const struct finding_kind leak_finding = {"leak", sizeof(struct watch), start, forget, detect};
