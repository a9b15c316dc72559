#include "report/live/forecast.h"

#include <stdio.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

enum {
    FIRST,
    MIDDLE,
    LAST,
    // Growth has ended once its loop has rested for so many turns, and for longer than a commit may take.
    RESTING_TURNS = 3,
    RESTING_US = 2000000,
};

// Caches and lists that have a bound grow like leaks until they reach it. So the less of the way to a full
// GPU a growth has come, the longer it must have gone on.
static const struct {
    double share_of_the_way;
    uint64_t bytes, turns;
    double seconds;
} grounds[] = {
    {0.5, 0, 4, 3},
    {0.2, 0, 8, 5},
    {0.05, 0, 16, 30},
    {0, GIB, 16, 60},
};

static const struct finding *leak_of(const struct report *report, row_id gpu, const struct growth *growth)
{
    FOR_EACH (finding, report->findings)
        FOR_EACH (source, growth->sources)
            if (finding->gpu == gpu && finding->severity == SEVERITY_WARNING &&
                text_equal(finding->kind, "leak") && finding->line == source->site->line)
                return finding;
    return NULL;
}

static void count_request(struct forecast *forecast, const struct catalog *catalog, const struct event *event)
{
    if (event->type != EVENT_ALLOCATE || !site_requests(catalog, event->site))
        return;
    row_id label = event->allocation->label;
    forecast->requests++;
    forecast->copies += label && text_equal(catalog->labels[label].operation, OPERATION_COPY);
}

static bool follow(void *state, const struct event *event)
{
    struct forecasts *forecasts = state;
    const struct site *site = event_allocation_site(event);
    struct level *level = &forecasts->levels[site->gpu];
    FOR_EACH (forecast, forecasts->all) {
        if (forecast->gpu->gpu != site->gpu)
            continue;
        for (struct forecast_mark *mark = forecast->marks; mark <= &forecast->marks[LAST]; mark++)
            if (event->number <= mark->event)
                *mark = (struct forecast_mark){mark->turn, mark->event, event->time_us, *level};
        if (event->number > forecast->marks[MIDDLE].event) {
            forecast->highest = MAX(forecast->highest, level->requested);
            count_request(forecast, forecasts->report->catalog, event);
        }
    }
    if (forecasts->report->peaks.pools[site->pool].counts)
        level_apply(level, forecasts->report->catalog, event);
    return true;
}

static bool fills_a_gpu(const struct growth *growth)
{
    enum kind kind = growth->sources->site->kind;
    return growth->rate && kind != KIND_PINNED && kind != KIND_REGISTERED && kind != KIND_MANAGED;
}

struct follower forecasts_start(struct forecasts *forecasts, const struct report *report)
{
    *forecasts =
        (struct forecasts){report, .levels = heap_zeroed(arrlenu(report->gpus), sizeof(struct level))};
    FOR_EACH (gpu, report->gpus) {
        FOR_EACH (growth, gpu->growths.all) {
            if (growth->ends_in_failure || !fills_a_gpu(growth))
                continue;
            struct forecast forecast = {gpu, growth, leak_of(report, gpu->gpu, growth)};
            for (uint64_t i = FIRST; i <= LAST; i++) {
                uint64_t turn = (growth->turns - 1) * i / LAST;
                forecast.marks[i] =
                    (struct forecast_mark){turn, turn_starts_event(&growth->loop->cycle->starts, turn)};
            }
            arrput(forecasts->all, forecast);
        }
    }
    return (struct follower){forecasts->all ? follow : NULL, forecasts};
}

// What the pool reserves for each byte that is kept, as its blocks seldom fill their segments.
static double packing_of(const struct forecast *forecast)
{
    struct level from = forecast->marks[MIDDLE].level, to = forecast->marks[LAST].level;
    uint64_t kept = sub_saturating(to.requested, from.requested);
    if (forecast->growth->sources->by_size || !kept)
        return 1;
    return MIN(MAX((double)sub_saturating(to.reserved, from.reserved) / (double)kept, 1), 2);
}

// JAX's and TensorFlow's is among the settings, as LIMIT or as START-LIMIT.
static uint64_t limit_of(const struct pool *pool)
{
    const char *setting = pool->settings ? strstr(pool->settings, "memory_limit:") : NULL;
    char sizes[48];
    if (pool->limit || !setting || sscanf(setting, "memory_limit:%47[^,]", sizes) != 1)
        return pool->limit;
    const char *dash = strchr(sizes, '-');
    uint64_t limit;
    return size_parse(dash ? dash + 1 : sizes, &limit, &(struct error){0}) ? limit : 0;
}

static void find_room(const struct catalog *catalog, struct forecast *forecast, struct level now)
{
    const struct ledger *ledger = &forecast->gpu->ledger;
    // The driver's last figure for free memory may be older than the last segments.
    int64_t room = (int64_t)(ledger->free_bytes + ledger->process_bytes + now.reserved);
    FOR_EACH (account, ledger->accounts)
        room -= account->bytes;
    forecast->room = ledger->checks ? (uint64_t)MAX(room, 0) : catalog->gpus[forecast->gpu->gpu].total_bytes;
    const struct site *site = forecast->growth->sources->site;
    uint64_t limit = limit_of(&catalog->pools[site->pool]);
    if (limit && limit < forecast->room && site_requests(catalog, site)) {
        forecast->room = limit;
        forecast->limited_pool = site->pool;
    }
}

static bool has_grounds(const struct forecast *forecast, double seconds)
{
    for (size_t i = 0; i < COUNT_OF(grounds); i++)
        if (seconds >= grounds[i].share_of_the_way * (seconds + forecast->seconds_left) &&
            forecast->growth->bytes >= grounds[i].bytes && forecast->growth->turns >= grounds[i].turns &&
            seconds >= grounds[i].seconds)
            return true;
    return false;
}

// A report knows weights and data sets by their later use. While they are loaded, there is only the copying.
static bool is_loading(const struct forecast *forecast)
{
    return !loop_runs_model(forecast->growth->loop) && 2 * forecast->copies > forecast->requests;
}

// False where the growth has ended.
static bool extend(const struct forecasts *forecasts, struct forecast *forecast, int64_t now_us)
{
    const struct growth *growth = forecast->growth;
    const struct forecast_mark *marks = forecast->marks;
    double turn_us = (double)(marks[LAST].time_us - marks[MIDDLE].time_us) /
                     (double)(marks[LAST].turn - marks[MIDDLE].turn);
    double rested_us = (double)MAX(now_us - marks[LAST].time_us, 0);
    if (turn_us <= 0 || rested_us > RESTING_TURNS * turn_us + RESTING_US)
        return false;
    find_room(forecasts->report->catalog, forecast, forecasts->levels[forecast->gpu->gpu]);
    double packing = packing_of(forecast), rate = (double)growth->rate;
    // The finding knows what a handle costs with all that it brings.
    if (forecast->finding && !site_requests(forecasts->report->catalog, growth->sources->site))
        rate *= (double)forecast->finding->bytes / (double)MAX(growth->bytes, 1);
    forecast->bytes_a_second = MAX(rate, 1) / turn_us * 1e6;
    // A tensor that is joined to its next piece exists twice for a moment.
    double filling = forecast->bytes_a_second * packing * (growth->sources->by_size ? 2 : 1);
    double needed = (double)forecast->highest + (packing - 1) * (double)growth->bytes;
    forecast->seconds_left = MAX(((double)forecast->room - needed) / filling - rested_us / 1e6, 0);
    forecast->is_pressing = forecast->finding && forecast->room && !is_loading(forecast) &&
                            has_grounds(forecast, (double)(marks[LAST].time_us - marks[FIRST].time_us) / 1e6);
    return true;
}

static int soonest_first(const void *a, const void *b)
{
    return COMPARE(((const struct forecast *)a)->seconds_left, ((const struct forecast *)b)->seconds_left);
}

void forecasts_finish(struct forecasts *forecasts, int64_t now_us)
{
    for (ptrdiff_t i = arrlen(forecasts->all) - 1; i >= 0; i--)
        if (!extend(forecasts, &forecasts->all[i], now_us))
            arrdel(forecasts->all, i);
    ARRAY_SORT(forecasts->all, soonest_first);
}

void forecasts_free(struct forecasts *forecasts)
{
    arrfree(forecasts->all);
    free(forecasts->levels);
}

struct line_text forecast_text(const struct catalog *catalog, const struct forecast *forecast)
{
    struct line_text text = {""};
    if (forecast->limited_pool)
        text_append(text.text, sizeof text.text, "%s, limited to %s,",
                    pool_title(&catalog->pools[forecast->limited_pool]), size_text(forecast->room).text);
    text_append(text.text, sizeof text.text, "%s is full in about %s",
                forecast->limited_pool ? "" : "the GPU", duration_text(MAX(forecast->seconds_left, 1)).text);
    return text;
}
