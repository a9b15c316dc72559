#include "replay/unknowns.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/engine/recorded.h"
#include "trace/model/releases.h"

struct search {
    const struct catalog *catalog;
    row_id pool;
    const char *checked; // the last settings, which every rank is likely to have
    char ***sentences;
};

static void say_once(struct search *search, char *sentence)
{
    FOR_EACH (said, *search->sentences) {
        if (text_equal(*said, sentence)) {
            free(sentence);
            return;
        }
    }
    arrput(*search->sentences, sentence);
}

static bool is_wanted(const struct search *search, row_id pool)
{
    return (!search->pool || pool == search->pool) && catalog_pool_counts(search->catalog, pool) &&
           !search->catalog->pools[pool].opaque;
}

static void check_release(struct search *search, const struct pool *pool)
{
    const struct framework *framework = pool_framework(pool);
    row_id process = search->catalog->gpus[pool->gpu].process;
    int known = framework->newest_release;
    if (known && release_number(search->catalog, process, pool->framework) > known)
        say_once(search,
                 heap_format("%s %s is newer than gpumem's model of its pool, which knows up to %d.%d, so "
                             "what rests on a replay may be wrong",
                             framework->title, release_text(search->catalog, process, pool->framework),
                             known / 100, known % 100));
}

// The strategy itself says what it cannot take.
static bool check_settings(void *context, const struct event *event)
{
    struct search *search = context;
    if (event->type != EVENT_SETTINGS || event->text == search->checked ||
        !is_wanted(search, event->site->pool))
        return true;
    const struct pool *pool = &search->catalog->pools[event->site->pool];
    struct replay_spec spec = {.pool = event->site->pool, .recorded_settings = true};
    if (!strategy_named(pool->strategy, &spec.strategy, &(struct error){0}))
        return true;
    struct replayed_pool replayed;
    struct recorded_pool recorded = {&replayed};
    struct run_result result;
    replayed_init(&replayed, search->catalog, &spec, backend_sim(), PLACE_DESCENDING, &result);
    if (recorded_renew(&recorded, spec.strategy) && recorded_settings(&recorded, event) &&
        *replayed.allocator.not_followed)
        say_once(search,
                 heap_format("gpumem's model of %s does not know the setting %s and goes without it, so "
                             "what rests on a replay may be wrong",
                             pool_title(pool), replayed.allocator.not_followed));
    replayed_finish(&replayed);
    search->checked = event->text;
    return true;
}

bool unknowns_find(struct trace *trace, row_id pool, char ***sentences, struct error *error)
{
    struct search search = {trace_catalog(trace), pool, .sentences = sentences};
    bool has_settings = false;
    for (row_id id = 1; id < arrlen(search.catalog->pools); id++) {
        if (is_wanted(&search, id)) {
            check_release(&search, &search.catalog->pools[id]);
            has_settings |= search.catalog->pools[id].settings != NULL;
        }
    }
    return !has_settings || trace_scan_events(trace, 0, check_settings, &search, error);
}

void unknowns_free(char ***sentences)
{
    FOR_EACH (sentence, *sentences)
        free(*sentence);
    arrfree(*sentences);
}
