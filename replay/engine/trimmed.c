#include "replay/engine/trimmed.h"

#include "lib/containers.h"
#include "trace/model/failures.h"
#include "trace/model/pytorch_rules.h"

void trimmed_init(struct trimmed_history *history, struct recorded_pool *recorded,
                  struct checkpoint *checkpoint)
{
    *history = (struct trimmed_history){recorded, checkpoint};
    const struct replayed_pool *replayed = recorded->replayed;
    const struct replay_spec *spec = replayed->spec;
    const struct pool *pool = &replayed->catalog->pools[spec->pool];
    // With no pool, no request leaves a mark on the next.
    if (!replayed->catalog->run.trimmed_event || spec->strategy == &direct_strategy)
        return;
    history->passing = replay_spec_repeats(spec, pool) && spec->strategy->restore && !spec->capacity &&
                       !spec->pool_limit && !spec->headroom && !spec->one_stream && !spec->probes;
    replayed->result->from_cut = history->passing;
    replayed->result->approximate = !history->passing;
}

static void carve(struct checkpoint *checkpoint, uint64_t start, uint64_t end)
{
    for (ptrdiff_t i = arrlen(checkpoint->segments) - 1; i >= 0; i--) {
        struct gpumem_saved_segment below = checkpoint->segments[i], above = below;
        if (below.address >= end || below.address + below.size <= start)
            continue;
        arrdelswap(checkpoint->segments, i);
        above.size = sub_saturating(below.address + below.size, end);
        above.address = end;
        below.size = sub_saturating(start, below.address);
        if (below.size)
            arrput(checkpoint->segments, below);
        if (above.size)
            arrput(checkpoint->segments, above);
    }
}

// Until the history ends, the blocks lie by slot.
static void follow_block(struct checkpoint *checkpoint, const struct event *event)
{
    size_t slot = event->allocation->slot;
    while (arrlenu(checkpoint->blocks) <= slot)
        arrput(checkpoint->blocks, (struct checkpoint_block){0});
    if (event->type == EVENT_ALLOCATE)
        checkpoint->blocks[slot].allocation = *event->allocation;
    else if (event->type == EVENT_COMPLETE)
        checkpoint->blocks[slot] = (struct checkpoint_block){0};
}

static int by_block_address(const void *a, const void *b)
{
    return COMPARE(((const struct checkpoint_block *)a)->allocation.address,
                   ((const struct checkpoint_block *)b)->allocation.address);
}

static int by_segment_address(const void *a, const void *b)
{
    return COMPARE(((const struct gpumem_saved_segment *)a)->address,
                   ((const struct gpumem_saved_segment *)b)->address);
}

static void join_pages(struct checkpoint *checkpoint)
{
    for (ptrdiff_t i = arrlen(checkpoint->segments) - 1; i > 0; i--) {
        struct gpumem_saved_segment *above = &checkpoint->segments[i], *below = above - 1;
        if (below->mapped && above->mapped && below->address + below->size == above->address) {
            below->size += above->size;
            arrdel(checkpoint->segments, i);
        }
    }
}

// A recording does not say which of PyTorch's segments serve small requests. Their blocks do, or else their
// size.
static void mark_small(struct checkpoint *checkpoint)
{
    size_t next = 0;
    FOR_EACH (segment, checkpoint->segments) {
        while (next < arrlenu(checkpoint->blocks) &&
               checkpoint->blocks[next].allocation.address < segment->address)
            next++;
        const struct allocation *first =
            next < arrlenu(checkpoint->blocks) ? &checkpoint->blocks[next].allocation : NULL;
        segment->small = !segment->mapped ? segment->size == PYTORCH_SMALL_SEGMENT
                         : first && first->address - segment->address < segment->size
                             ? first->size <= PYTORCH_LARGEST_SMALL
                             : segment->size % PYTORCH_LARGE_SEGMENT != 0;
    }
}

void trimmed_end(struct trimmed_history *history)
{
    struct checkpoint *checkpoint = history->checkpoint;
    if (!history->passing)
        return;
    history->passing = false;
    for (ptrdiff_t i = arrlen(checkpoint->blocks) - 1; i >= 0; i--)
        if (!checkpoint->blocks[i].allocation.site)
            arrdelswap(checkpoint->blocks, i);
    ARRAY_SORT(checkpoint->blocks, by_block_address);
    ARRAY_SORT(checkpoint->segments, by_segment_address);
    join_pages(checkpoint);
    mark_small(checkpoint);
    if (!history->growth.site)
        return;
    history->recorded->started = true;
    history->recorded->announced = false;
    // Where this fails, it leaves the recorded pool failed.
    recorded_growth(history->recorded, &history->growth);
}

// The state at a GPU's first failure is kept as it was, so that failure is replayed too.
static bool is_failure(const struct catalog *catalog, const struct event *event)
{
    return event_is_outside_oom(catalog, event) || event_is_fatal(event) ||
           event_is_request_oom(catalog, event);
}

bool trimmed_passes_over(struct trimmed_history *history, const struct event *event)
{
    struct replayed_pool *replayed = history->recorded->replayed;
    struct checkpoint *checkpoint = history->checkpoint;
    if (history->passing &&
        (event->number > replayed->catalog->run.trimmed_event || is_failure(replayed->catalog, event)))
        trimmed_end(history);
    if (!history->passing || event_allocation_site(event)->pool != replayed->spec->pool ||
        event->type == EVENT_SETTINGS || event->type == EVENT_LIMIT || event->type == EVENT_MEASUREMENT ||
        event->type == EVENT_PRIVATE_POOL ||
        (event->allocation && event->allocation->site->kind != KIND_REQUEST))
        return false;
    if (event->allocation) {
        follow_block(checkpoint, event);
        history->newest_slot = event->allocation->slot;
    } else if (event->type == EVENT_EXTENT && checkpoint->blocks) {
        checkpoint->blocks[history->newest_slot].extent = event->size;
    } else if (event_segment_change(event) < 0) {
        carve(checkpoint, event->address, event->address + event->size);
    } else if (event_segment_change(event)) {
        checkpoint_gather(checkpoint, replayed, event);
        history->growth = event->site->private_pool ? history->growth : *event;
    }
    replayed->result->peak.requested =
        MAX(replayed->result->peak.requested, history->recorded->level.requested);
    replayed->device.peak_reserved = MAX(replayed->device.peak_reserved, history->recorded->level.reserved);
    return true;
}
