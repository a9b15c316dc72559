#include "replay/fit/scaled.h"

#include <math.h>

#include "lib/containers.h"
#include "replay/engine/engine.h"

// Beyond so many, a replay has fewer and larger copies.
#define MOST_COPIES 500000

struct copy {
    struct allocation allocation;
    ptrdiff_t next; // of the same request, or of the unused ones; -1 for none
};

struct player {
    const struct model *model;
    struct engine *engine;
    double size;
    enum outlook outlook;
    double merged;    // copies in each that is made
    double *owed;     // by each law of copies: the fraction that is still to be made
    ptrdiff_t *first; // each request's copy
    struct copy *copies;
    ptrdiff_t unused;
    // What the driver gave beyond the recording's, where the requests are its own allocations.
    int64_t extra;
};

static uint64_t from_driver(const struct site *site, uint64_t bytes)
{
    return site->kind == KIND_REQUEST || site->kind == KIND_ASYNC ? 0 : driver_footprint(bytes);
}

static void make_copies(struct player *player, const struct sampled_move *move)
{
    const struct model *model = player->model;
    double bytes = model_bytes(model, move->index, player->size, player->outlook), count = 1;
    int32_t law = model->requests[move->index].copies;
    if (law >= 0) {
        player->owed[law] += model_copies(model, move->index, player->size) / player->merged;
        count = floor(player->owed[law] + 0.5);
        player->owed[law] -= count;
        bytes = MIN(bytes * player->merged, (double)CAPACITY_UNLIMITED);
    }
    player->first[move->index] = -1;
    for (int64_t i = 0; i < (int64_t)count; i++) {
        if (player->unused < 0) {
            player->unused = arrlen(player->copies);
            arrput(player->copies, ((struct copy){.next = -1}));
        }
        ptrdiff_t at = player->unused;
        player->unused = player->copies[at].next;
        player->copies[at] = (struct copy){{.event = move->number,
                                            .time_us = move->time_us,
                                            .size = (uint64_t)llround(bytes),
                                            .site = move->site,
                                            .slot = model->base->unused_slot + (size_t)at},
                                           player->first[move->index]};
        player->first[move->index] = at;
    }
}

static bool play_request(struct player *player, const struct sampled_move *move)
{
    const struct sampled_request *request = &player->model->base->requests[move->index];
    int sign = move->type == EVENT_ALLOCATE ? 1 : move->type == EVENT_COMPLETE ? -1 : 0;
    if (move->type == EVENT_ALLOCATE)
        make_copies(player, move);
    player->extra -= sign * (int64_t)from_driver(request->site, request->bytes);
    for (ptrdiff_t at = player->first[move->index], next; player->copies && at >= 0; at = next) {
        struct copy *copy = &player->copies[at];
        next = copy->next;
        player->extra += sign * (int64_t)from_driver(request->site, copy->allocation.size);
        if (!engine_follow(player->engine, &(struct event){.type = move->type,
                                                           .number = move->number,
                                                           .time_us = move->time_us,
                                                           .site = move->site,
                                                           .size = copy->allocation.size,
                                                           .allocation = &copy->allocation,
                                                           .free_bytes = UNKNOWN_BYTES}))
            return false;
        if (move->type == EVENT_COMPLETE) {
            copy->next = player->unused;
            player->unused = at;
        }
    }
    return true;
}

// The engine works out the memory outside the pool from what the driver said was free. So it is told what a
// vast GPU would have said of the scaled job.
#define VAST (CAPACITY_UNLIMITED * 4)

static bool play_other(struct player *player, const struct other_event *other)
{
    struct event event = other->event;
    event.allocation = event.allocation ? &other->allocation : NULL;
    if (event.free_bytes != UNKNOWN_BYTES)
        event.free_bytes += VAST - (uint64_t)player->extra;
    if (event.type == EVENT_MEASUREMENT && event.size)
        event.size += (uint64_t)player->extra;
    // What the job got over at one size says nothing of another.
    return event.type == EVENT_FAILURE || event.type == EVENT_LIBRARY_FAILURE || event.type == EVENT_RETRY ||
           engine_follow(player->engine, &event);
}

static double copies_to_merge(const struct model *model, double size)
{
    double count = 0;
    for (ptrdiff_t i = 0; arrlen(model->copies) && i < arrlen(model->requests); i++)
        count += model->requests[i].copies < 0 ? 0 : model_copies(model, i, size);
    return MAX(ceil(count / MOST_COPIES), 1);
}

static void play(struct player *player)
{
    const struct sample *base = player->model->base;
    player->merged = copies_to_merge(player->model, player->size);
    player->owed = heap_zeroed(arrlenu(player->model->copies) + 1, sizeof *player->owed);
    player->first = heap_zeroed(arrlenu(base->requests) + 1, sizeof *player->first);
    player->unused = -1;
    FOR_EACH (move, base->moves)
        if (!(move->site ? play_request(player, move) : play_other(player, &base->others[move->index])))
            break;
    free(player->owed);
    free(player->first);
    arrfree(player->copies);
}

bool model_replay(const struct model *model, uint64_t size, const struct fit_conditions *conditions,
                  struct run_result *result, struct error *error)
{
    const struct sample *base = model->base;
    struct catalog catalog = *base->workload.catalog;
    const struct pool *pool = &catalog.pools[base->workload.pool];
    uint64_t recorded = catalog.gpus[pool->gpu].total_bytes;
    double beside = law_at(&model->beside, (double)size) - law_at(&model->beside, (double)base->size);
    struct replay_spec spec = {.pool = base->workload.pool,
                               .strategy = conditions->strategy,
                               .recorded_settings = !conditions->strategy,
                               // With any settings of its own, a replay lays a checkpoint's blocks out anew.
                               .config = conditions->config ? conditions->config
                                         : base->restores   ? ""
                                                            : NULL,
                               .capacity = conditions->capacity ? conditions->capacity
                                           : recorded           ? recorded
                                                                : CAPACITY_UNLIMITED,
                               .pool_limit = conditions->pool_limit,
                               .headroom = (uint64_t)MIN(MAX(beside, 0), (double)CAPACITY_UNLIMITED),
                               .alone = conditions->capacity};
    if (!spec.strategy && !strategy_named(pool->strategy, &spec.strategy, error))
        return false;
    catalog.gpus = NULL;
    FOR_EACH (gpu, base->workload.catalog->gpus) {
        arrput(catalog.gpus, *gpu);
        arrlast(catalog.gpus).total_bytes += gpu->total_bytes ? VAST : 0;
    }
    struct player player = {model, engine_create(&catalog, &spec, backend_sim(), base->placement),
                            (double)size, conditions->outlook};
    play(&player);
    bool ok = engine_finish(player.engine, result, error);
    arrfree(catalog.gpus);
    return ok;
}

static double find_peak(const struct model *model, uint64_t size, ptrdiff_t *moment)
{
    const struct sample *base = model->base;
    double live = 0, most = 0;
    *moment = 0;
    FOR_EACH (move, base->moves) {
        if (!move->site || move->type == EVENT_FREE)
            continue;
        live += (move->type == EVENT_ALLOCATE ? 1 : -1) * model_copies(model, move->index, (double)size) *
                rint(model_bytes(model, move->index, (double)size, OUTLOOK_LIKELY));
        if (live > most) {
            most = live;
            *moment = move - base->moves;
        }
    }
    return most;
}

uint64_t model_peak_bytes(const struct model *model, uint64_t size)
{
    double bytes = find_peak(model, size, &(ptrdiff_t){0});
    return (uint64_t)MIN(bytes, (double)SIZE_LARGEST);
}

int32_t *model_peak(const struct model *model, uint64_t size)
{
    const struct sample *base = model->base;
    ptrdiff_t moment;
    find_peak(model, size, &moment);
    int32_t *requests = NULL;
    FOR_EACH (request, base->requests)
        if (request->born <= moment && request->ended > moment)
            arrput(requests, (int32_t)(request - base->requests));
    return requests;
}
