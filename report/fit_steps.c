#include "report/fit_steps.h"

#include "lib/containers.h"
#include "replay/fit/sample.h"
#include "report/analysis/growth.h"

enum {
    // With nothing new in them. Quick turns may be those of a loop that only loads the job's data.
    QUIET_TURNS = FEWEST_TELLING_TURNS + 1,
    QUIET_US = 1000000,
    // An optimizer makes its state in its first step, and gradients may be accumulated for long before that.
    MOST_ACCUMULATED_TURNS = 130,
    LONGEST_ACCUMULATION_US = 60000000,
    // A cache fills in its first steps too.
    GROWING_TURNS = 32,
};

struct instant {
    int64_t event, time_us;
};

// When a GPU last saw a request from a new site, a new peak, and any request.
struct novelty {
    const struct catalog *catalog;
    bool *seen; // by site
    uint64_t live, peak, requests;
    struct instant site, rise, last;
};

static bool follow(void *state, const struct event *event)
{
    struct novelty *novelty = state;
    const struct site *site = event_allocation_site(event);
    if (!event->allocation || event->type == EVENT_COMPLETE || !site_requests(novelty->catalog, site) ||
        !catalog_pool_counts(novelty->catalog, site->pool))
        return true;
    if (event->type == EVENT_FREE) {
        novelty->live -= event->size;
        return true;
    }
    novelty->last = (struct instant){event->number, event->time_us};
    novelty->live += event->size;
    novelty->requests++;
    if (!novelty->seen[site - novelty->catalog->sites])
        novelty->site = novelty->rise = novelty->last;
    if (novelty->live > novelty->peak)
        novelty->rise = novelty->last;
    novelty->seen[site - novelty->catalog->sites] = true;
    novelty->peak = MAX(novelty->peak, novelty->live);
    return true;
}

static bool has_turned_since(const struct loops *loops, const struct loop *loop, struct instant since,
                             struct instant now, uint64_t turns)
{
    const uint64_t *births = loops->search.work.by_activity;
    bool accumulates =
        births[ACTIVITY_BACKWARD] && !births[ACTIVITY_OPTIMIZER] && !births[ACTIVITY_OPTIMIZER_STATE];
    uint64_t turned = sub_saturating(loop->turns, turn_starts_by(&loop->cycle->starts, since.event));
    int64_t waited_us = now.time_us - since.time_us;
    return turned >= turns && waited_us >= QUIET_US &&
           (!accumulates || turned >= MOST_ACCUMULATED_TURNS || waited_us >= LONGEST_ACCUMULATION_US);
}

static bool keeps_growing(struct trace *trace, const struct loops *loops, const struct attempts *attempts,
                          const struct novelty *novelty, bool *grows, struct error *error)
{
    struct growths growths;
    struct followers followers = {0};
    followers_add(&followers, growths_start(&growths, loops, attempts, NULL));
    bool ok = followers_pass(&followers, trace, error);
    growths_finish(&growths);
    FOR_EACH (growth, growths.all)
        *grows |= !growth->is_cache &&
                  has_turned_since(loops, growth->loop, novelty->site, novelty->last, GROWING_TURNS);
    growths_free(&growths);
    return ok;
}

static bool read_gpu(struct trace *trace, const struct call_tree *tree, row_id gpu, struct fit_steps *steps,
                     struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct novelty novelty = {catalog, heap_zeroed(arrlenu(catalog->sites), sizeof(bool))};
    struct loops loops;
    struct attempts attempts;
    struct followers followers = {0};
    followers_add(&followers, loops_start(&loops, tree, gpu));
    followers_add(&followers, attempts_start(&attempts, &loops));
    followers_add(&followers, (struct follower){follow, &novelty, gpu});
    bool ok = followers_pass(&followers, trace, error), enough = novelty.requests >= MOST_SAMPLED_REQUESTS;
    loops_finish(&loops);
    attempts_finish(&attempts);
    FOR_EACH (loop, loops.all) {
        steps->turns = MAX(steps->turns, loop->turns);
        enough |= has_turned_since(&loops, loop, novelty.rise, novelty.last, QUIET_TURNS);
    }
    ok = ok && (enough || !loops.all || keeps_growing(trace, &loops, &attempts, &novelty, &enough, error));
    // A launcher or a data loader may hold a little on a GPU, and do nothing there.
    steps->enough &= enough || (!loops.all && novelty.last.event < catalog->run.last_event / 2);
    steps->peak = MAX(steps->peak, novelty.peak);
    attempts_free(&attempts);
    loops_free(&loops);
    free(novelty.seen);
    return ok;
}

bool fit_steps_read(struct trace *trace, struct fit_steps *steps, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct call_tree *tree = call_tree_create(catalog);
    *steps = (struct fit_steps){.enough = true};
    bool ok = true;
    for (row_id gpu = 1; ok && gpu < arrlen(catalog->gpus); gpu++)
        ok = read_gpu(trace, tree, gpu, steps, error);
    call_tree_free(tree);
    uint64_t requests = 0;
    FOR_EACH (pool, catalog->pools)
        requests = MAX(requests, pool->requests);
    steps->enough &= steps->turns || requests >= MOST_SAMPLED_REQUESTS;
    return ok;
}
