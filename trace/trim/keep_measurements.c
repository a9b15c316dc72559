// Chooses the checks that stay, so that the ledger is the same at every moment.
//
// The ledger gives each check's owner whatever has changed since the check before. Those after allocations
// all go to the driver's rounding, so the last of a run can stand for them all. Any other stays where it
// changed something, unless the same owner gave that back before anything else that stays.
#include "lib/size.h"
#include "trace/trim/state.h"

struct owner_key {
    const char *library;
    row_id gpu, kind;
};

// A check, and the last one for the driver's rounding up to it.
struct check {
    int64_t event, rounding;
    int64_t change; // that can be given back; 0 where it must stay
    ptrdiff_t owner;
};

struct choice {
    struct trim *trim;
    size_t next_moment;
    struct owner {
        struct owner_key key;
        int64_t bytes, peak_bytes;
    } * owners;
    struct gpu_checks {
        struct check last;
        struct check *open; // those since the last moment that would stay
        uint64_t bytes;
        bool awaited; // the next check ends the state at a moment
    } * gpus;
};

static void keep(struct trim *trim, struct check check)
{
    hmput(trim->pinned, check.event, true);
    hmput(trim->pinned, check.rounding, true);
    arrput(trim->driver_moments, check.event);
    arrput(trim->driver_moments, check.rounding);
}

static void pass_moments(struct choice *choice, int64_t before)
{
    struct trim *trim = choice->trim;
    size_t first = choice->next_moment;
    while (choice->next_moment < arrlenu(trim->moments) && trim->moments[choice->next_moment] < before)
        choice->next_moment++;
    if (first == choice->next_moment)
        return;
    for (struct gpu_checks *gpu = choice->gpus; gpu < choice->gpus + arrlen(trim->catalog->gpus); gpu++) {
        FOR_EACH (check, gpu->open)
            keep(trim, *check);
        arrfree(gpu->open);
        keep(trim, gpu->last);
        gpu->awaited = true;
    }
}

static void follow_owner(struct choice *choice, struct gpu_checks *gpu, const struct site *site)
{
    struct owner_key key = {site->library, site->gpu, site->kind};
    if (hmgeti(choice->owners, key) < 0)
        hmputs(choice->owners, (struct owner){key});
    struct check check = gpu->last;
    check.owner = hmgeti(choice->owners, key);
    struct owner *owner = &choice->owners[check.owner];
    owner->bytes += check.change;
    bool stays = gpu->awaited || llabs(owner->bytes) > owner->peak_bytes;
    owner->peak_bytes = MAX(owner->peak_bytes, llabs(owner->bytes));
    if (!stays && check.change < 0 && arrlen(gpu->open) && arrlast(gpu->open).owner == check.owner &&
        arrlast(gpu->open).change == -check.change) {
        // Those between the two go with them.
        gpu->last.rounding = arrpop(gpu->open).rounding;
        return;
    }
    if (arrlenu(gpu->open) == choice->trim->detail)
        (void)arrpop(gpu->open);
    check.change = stays ? 0 : check.change;
    arrput(gpu->open, check);
}

static bool visit(void *context, const struct event *event)
{
    struct choice *choice = context;
    if (event->number > choice->trim->cut)
        return false;
    if (event->type != EVENT_MEASUREMENT)
        return true;
    pass_moments(choice, event->number);
    const struct site *site = event->site;
    struct gpu_checks *gpu = &choice->gpus[site->gpu];
    uint64_t bytes =
        event->size ? event->size
                    : sub_saturating(choice->trim->catalog->gpus[site->gpu].total_bytes, event->free_bytes);
    bool rounding = site->kind && site->kind < KIND_CONTEXT && site->kind != KIND_GRAPH_NODE;
    gpu->last = (struct check){event->number, rounding ? event->number : gpu->last.rounding,
                               (int64_t)(bytes - gpu->bytes)};
    gpu->bytes = bytes;
    if (!rounding && gpu->last.change)
        follow_owner(choice, gpu, site);
    if (gpu->awaited)
        keep(choice->trim, gpu->last);
    gpu->awaited = false;
    return true;
}

bool keep_measurements(struct trace *trace, struct trim *trim, struct error *error)
{
    struct choice choice = {.trim = trim,
                            .gpus = heap_zeroed(arrlenu(trim->catalog->gpus), sizeof *choice.gpus)};
    bool ok = trace_scan_events(trace, 0, visit, &choice, error);
    pass_moments(&choice, INT64_MAX);
    FOR_EACH (moment, trim->moments)
        arrput(trim->driver_moments, *moment);
    ARRAY_SORT(trim->driver_moments, trim_compare_events);
    hmfree(choice.owners);
    free(choice.gpus);
    return ok;
}
