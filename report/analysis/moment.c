#include "report/analysis/moment.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/ggml.h"
#include "trace/model/pytorch_rules.h"

// A whole segment, or the start of a run of pages. Pages count from there even after it is unmapped.
struct segment {
    struct segment_key {
        uint64_t address, pool;
    } key;
    uint64_t size;
    bool paged;
};

struct gpu_state {
    struct ledger ledger;
    struct allocation *live;
    struct segment *segments;
    row_id *pools;
};

struct pass {
    const struct catalog *catalog;
    struct moment **moments;
    size_t left;
    struct gpu_state *gpus;
    const struct gpu_state *gpu;          // of the moment that is being taken
    struct level *levels;                 // by pool
    uint64_t *private_reserved, *waiting; // by pool
    size_t *places;                       // by slot: where it is among its GPU's live ones
};

// A segment or a page with live blocks in it.
struct occupied {
    uint64_t key, size, live;
    const struct site *first;
};

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct segment *)a)->key.address, ((const struct segment *)b)->key.address);
}

static struct segment *segments_of(const struct pass *pass, row_id pool)
{
    struct segment *segments = NULL;
    for (ptrdiff_t i = 0; i < hmlen(pass->gpu->segments); i++)
        if (pass->gpu->segments[i].key.pool == (uint64_t)pool)
            arrput(segments, pass->gpu->segments[i]);
    ARRAY_SORT(segments, by_address);
    return segments;
}

static const struct segment *segment_at(const struct segment *segments, uint64_t address)
{
    size_t low = 0, high = arrlenu(segments);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (segments[middle].key.address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct segment *below = low ? &segments[low - 1] : NULL;
    return below && (below->paged || address - below->key.address < below->size) ? below : NULL;
}

static void occupy(struct occupied **occupied, uint64_t start, uint64_t size, uint64_t live,
                   const struct site *site)
{
    if (hmgeti(*occupied, start) < 0)
        hmputs(*occupied, ((struct occupied){.key = start, .size = size, .first = site}));
    hmgetp(*occupied, start)->live += live;
}

// Only a block's first and last page can have idle bytes.
static void occupy_pages(struct occupied **occupied, const struct segment *run,
                         const struct allocation *block)
{
    uint64_t page = block->size <= PYTORCH_LARGEST_SMALL ? PYTORCH_SMALL_SEGMENT : PYTORCH_LARGE_SEGMENT;
    uint64_t start = block->address - run->key.address, end = start + block->size;
    uint64_t first = round_down(start, page), last = round_down(end - 1, page);
    occupy(occupied, run->key.address + first, page, MIN(end, first + page) - start, block->site);
    if (last != first)
        occupy(occupied, run->key.address + last, page, end - last, block->site);
}

static void split_idle(const struct pass *pass, const struct segment *segments, struct pool_state *state)
{
    struct occupied *occupied = NULL;
    uint64_t private_live = 0;
    FOR_EACH (block, pass->gpu->live) {
        if (block->site->pool != state->pool || block->site->kind != KIND_REQUEST)
            continue;
        const struct segment *segment = segment_at(segments, block->address);
        if (block->site->private_pool)
            private_live += block->size;
        else if (segment && segment->paged && block->size)
            occupy_pages(&occupied, segment, block);
        else if (segment)
            occupy(&occupied, segment->key.address, segment->size, block->size, block->site);
    }
    state->stuck = state->set_apart = sub_saturating(pass->private_reserved[state->pool], private_live);
    for (ptrdiff_t i = 0; i < hmlen(occupied); i++) {
        uint64_t idle = sub_saturating(occupied[i].size, occupied[i].live);
        state->stuck += idle;
        if (idle > occupied[i].live && idle > PYTORCH_SMALL_SEGMENT)
            held_lines_add(&state->pins, occupied[i].first, (struct holding){idle, 1});
    }
    uint64_t idle = sub_saturating(state->level.reserved, state->level.requested);
    state->stuck = MIN(state->stuck, idle);
    state->set_apart = MIN(state->set_apart, idle);
    state->releasable = idle - state->stuck;
    held_lines_rank(&state->pins, pass->catalog);
    hmfree(occupied);
}

// A pool's memory can be unmapped and mapped again behind its back, as vLLM's sleep mode does.
static void find_unmapped(const struct pass *pass, const struct segment *segments, struct moment *moment,
                          struct pool_state *state)
{
    uint64_t remapped = 0, managed = 0;
    FOR_EACH (block, pass->gpu->live) {
        const struct site *site = block->site;

        const struct segment *segment =
            site->kind == KIND_MAPPING && !site->pool ? segment_at(segments, block->address) : NULL;
        remapped += segment && !segment->paged ? block->size : 0;
        managed += site->kind == KIND_MANAGED && site->pool == state->pool ? block->size : 0;
    }
    FOR_EACH (own, moment->ledger.accounts) {
        if (own->pool && pool_framework(&pass->catalog->pools[own->pool])->is_driver) {
            remapped = MIN(remapped, (uint64_t)own->bytes);
            own->bytes -= (int64_t)remapped;
        }
    }
    struct account *account = ledger_account(&moment->ledger, OWNER_POOL, state->pool, NULL);
    account->bytes += (int64_t)remapped;
    state->unmapped = sub_saturating(state->level.reserved, (uint64_t)account->bytes + managed);
}

static struct pool_state take_pool(const struct pass *pass, struct moment *moment, row_id pool)
{
    struct pool_state state = {.pool = pool,
                               .level = pass->levels[pool],
                               .waiting = pass->waiting[pool],
                               .in_graphs = pass->private_reserved[pool]};
    struct segment *segments = segments_of(pass, pool);
    split_idle(pass, segments, &state);
    if (!pool_framework(&pass->catalog->pools[pool])->is_driver)
        find_unmapped(pass, segments, moment, &state);
    arrfree(segments);
    FOR_EACH (block, pass->gpu->live) {
        if (block->site->pool != pool || !site_requests(pass->catalog, block->site))
            continue;
        held_lines_add(&state.lines, block->site, (struct holding){block->size, 1});
        state.ggml_bytes[ggml_role_of(pass->catalog, block->site)] += block->size;
    }
    held_lines_rank(&state.lines, pass->catalog);
    return state;
}

static void count_handle(struct moment *moment, const struct site *site)
{
    struct handle_count sort = {site->kind, site->kind == KIND_HANDLE ? site->library : NULL, site->thread,
                                1};
    FOR_EACH (known, moment->handles) {
        if (known->kind == sort.kind && known->library == sort.library && known->thread == sort.thread) {
            known->count++;
            return;
        }
    }
    arrput(moment->handles, sort);
}

static int largest_first(const void *a, const void *b)
{
    const struct account *one = a, *two = b;
    int last = COMPARE(one->owner == OWNER_UNEXPLAINED, two->owner == OWNER_UNEXPLAINED);
    return last                       ? last
           : one->bytes != two->bytes ? COMPARE(two->bytes, one->bytes)
                                      : COMPARE(one->owner, two->owner);
}

static int by_slot(const void *a, const void *b)
{
    return COMPARE(((const struct allocation *)a)->slot, ((const struct allocation *)b)->slot);
}

static void take(struct pass *pass, struct moment *moment)
{
    struct gpu_state *gpu = &pass->gpus[moment->gpu];
    ARRAY_SORT(gpu->live, by_slot);
    FOR_EACH (block, gpu->live)
        pass->places[block->slot] = (size_t)(block - gpu->live);
    pass->gpu = gpu;
    moment->ledger = ledger_copy(&gpu->ledger);
    FOR_EACH (pool, gpu->pools) {
        struct pool_state state = take_pool(pass, moment, *pool);
        arrput(moment->pools, state);
    }
    FOR_EACH (handle, gpu->live)
        if (site_makes_handle(handle->site))
            count_handle(moment, handle->site);
    ARRAY_SORT(moment->ledger.accounts, largest_first);
}

static void follow_segments(struct pass *pass, const struct event *event)
{
    const struct site *site = event->site;
    struct segment segment = {
        {event->address, (uint64_t)site->pool}, event->size, event->type == EVENT_SEGMENT_MAP};
    if (site->private_pool)
        pass->private_reserved[site->pool] += (uint64_t)event_segment_change(event);
    if (event_segment_change(event) > 0)
        hmputs(pass->gpus[site->gpu].segments, segment);
    else if (event->type == EVENT_SEGMENT_FREE)
        (void)hmdel(pass->gpus[site->gpu].segments, segment.key);
}

// Takes the moments up to this event, which are next in the list.
static bool reach(struct pass *pass, int64_t event)
{
    for (; pass->left && pass->moments[arrlenu(pass->moments) - pass->left]->event <= event; pass->left--)
        take(pass, pass->moments[arrlenu(pass->moments) - pass->left]);
    return pass->left;
}

static bool visit(void *context, const struct event *event)
{
    struct pass *pass = context;
    const struct site *site = event_allocation_site(event);
    if (!reach(pass, event->number - 1))
        return false;
    struct gpu_state *gpu = &pass->gpus[site->gpu];
    if (event->type == EVENT_ALLOCATE) {
        while (arrlenu(pass->places) <= event->allocation->slot)
            arrput(pass->places, 0);
        pass->places[event->allocation->slot] = arrlenu(gpu->live);
        arrput(gpu->live, *event->allocation);
    } else if (event->type == EVENT_COMPLETE) {
        size_t place = pass->places[event->allocation->slot];
        pass->places[arrlast(gpu->live).slot] = place;
        arrdelswap(gpu->live, place);
    } else if (event_segment_change(event)) {
        follow_segments(pass, event);
    }
    waiting_apply(&pass->waiting[site->pool], pass->catalog, event);
    level_apply(&pass->levels[site->pool], pass->catalog, event);
    ledger_follow(&gpu->ledger, pass->catalog, event);
    return true;
}

static int by_event(const void *a, const void *b)
{
    return COMPARE((*(struct moment *const *)a)->event, (*(struct moment *const *)b)->event);
}

struct follower moments_start(const struct catalog *catalog, struct moment **moments)
{
    ARRAY_SORT(moments, by_event);
    struct pass *pass = HEAP_NEW(struct pass);
    *pass = (struct pass){
        .catalog = catalog,
        .moments = moments,
        .left = arrlenu(moments),
        .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *pass->gpus),
        .levels = heap_zeroed(arrlenu(catalog->pools), sizeof *pass->levels),
        .waiting = heap_zeroed(arrlenu(catalog->pools), sizeof *pass->waiting),
        .private_reserved = heap_zeroed(arrlenu(catalog->pools), sizeof *pass->private_reserved),
    };
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++)
        arrput(pass->gpus[catalog->pools[pool].gpu].pools, pool);
    return (struct follower){visit, pass};
}

void moments_finish(struct follower follower)
{
    struct pass *pass = follower.state;
    reach(pass, INT64_MAX);
    for (struct gpu_state *gpu = pass->gpus; gpu < pass->gpus + arrlen(pass->catalog->gpus); gpu++) {
        ledger_free(&gpu->ledger);
        arrfree(gpu->live);
        arrfree(gpu->pools);
        hmfree(gpu->segments);
    }
    free(pass->gpus);
    free(pass->levels);
    free(pass->waiting);
    free(pass->private_reserved);
    arrfree(pass->places);
    free(pass);
}

const struct pool_state *moment_pool(const struct moment *moment, row_id pool)
{
    FOR_EACH (state, moment->pools)
        if (state->pool == pool)
            return state;
    return NULL;
}

void moment_free(struct moment *moment)
{
    ledger_free(&moment->ledger);
    FOR_EACH (state, moment->pools) {
        arrfree(state->lines);
        arrfree(state->pins);
    }
    arrfree(moment->pools);
    arrfree(moment->handles);
}
