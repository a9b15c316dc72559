#include "replay/engine/checkpoint.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/pytorch_rules.h"

bool checkpoint_gather(struct checkpoint *checkpoint, const struct replayed_pool *replayed,
                       const struct event *event)
{
    if (event->allocation && site_requests(replayed->catalog, event->site)) {
        arrput(checkpoint->blocks, ((struct checkpoint_block){.allocation = *event->allocation}));
        return true;
    }
    if (event->type == EVENT_EXTENT && checkpoint->blocks)
        arrlast(checkpoint->blocks).extent = event->size;
    else if (event_segment_change(event) > 0)
        arrput(checkpoint->segments,
               ((struct gpumem_saved_segment){.address = event->address,
                                              .size = event->size,
                                              .stream = replayed_request_at(replayed, event->site, 0).stream,
                                              .private_pool = event->site->private_pool,
                                              .mapped = event->type == EVENT_SEGMENT_MAP,
                                              .small = text_equal(event->text, PYTORCH_SMALL_MARK)}));
    return false;
}

static bool ask_anew(struct recorded_pool *recorded, const struct allocation *block)
{
    struct replayed_pool *replayed = recorded->replayed;
    struct gpumem_request request = replayed_request_at(replayed, block->site, block->size);
    struct event event = {
        .type = EVENT_ALLOCATE, .number = block->event, .site = block->site, .size = block->size};
    struct gpumem_grant grant;
    if (!recorded_start(recorded, &event))
        return false;
    replayed->device.recorded.address = block->address;
    replayed->device.recorded.size = block->site->kind == KIND_REQUEST ? 0 : block->size;
    if (!allocator_allocate(&replayed->allocator, &request, &grant))
        return replayed_end(replayed, OUTCOME_OOM, &event);
    replayed_hold(replayed, block, grant);
    return true;
}

// True where all is as it was.
static bool rebuild(struct checkpoint *checkpoint, struct recorded_pool *recorded)
{
    struct replayed_pool *replayed = recorded->replayed;
    struct checkpoint_block *blocks = checkpoint->blocks;
    struct gpumem_saved_block *saved = NULL;
    size_t next = 0, restored = 0;
    bool whole = true;
    FOR_EACH (segment, checkpoint->segments) {
        while (next < arrlenu(blocks) && blocks[next].allocation.address < segment->address)
            next++;
        size_t first = next;
        ARRAY_CLEAR(saved);
        for (; next < arrlenu(blocks) && blocks[next].allocation.address - segment->address < segment->size;
             next++)
            arrput(saved, ((struct gpumem_saved_block){
                              .address = blocks[next].allocation.address,
                              .size = blocks[next].allocation.size,
                              .stream = replayed_request_at(replayed, blocks[next].allocation.site, 0).stream,
                              .extent = blocks[next].extent}));
        segment->blocks = saved;
        segment->block_count = next - first;
        replayed->device.recorded.address = segment->address;
        replayed->device.recorded.size = segment->size;
        whole &= segment->size && allocator_restore(&replayed->allocator, segment);
        for (size_t i = first; i < next; i++) {
            if (saved[i - first].grant.address) {
                replayed_hold(replayed, &blocks[i].allocation, saved[i - first].grant);
                blocks[i].restored = true;
                restored++;
            }
        }
    }
    arrfree(saved);
    recorded->started |= replayed->device.reserved > 0;
    return whole && restored == arrlenu(blocks);
}

bool checkpoint_restore(struct checkpoint *checkpoint, struct recorded_pool *recorded)
{
    struct replayed_pool *replayed = recorded->replayed;
    if (!checkpoint->segments && !checkpoint->blocks)
        return true;
    const struct replay_spec *spec = replayed->spec;
    const struct gpumem_strategy *strategy = replayed->allocator.strategy;
    // Another allocator would never have made this layout, and one with no pool has none to keep.
    bool same = !spec->config && (spec->recorded_settings ||
                                  text_equal(strategy->name, replayed->catalog->pools[spec->pool].strategy));
    bool kept =
        same && (strategy == &direct_strategy || (strategy->restore && rebuild(checkpoint, recorded)));
    replayed->result->approximate |= !kept;
    replayed->result->exact &= kept;
    bool ok = true;
    FOR_EACH (block, checkpoint->blocks)
        if (ok && !block->restored)
            ok = ask_anew(recorded, &block->allocation);
    checkpoint_free(checkpoint);
    return ok;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    arrfree(checkpoint->segments);
    arrfree(checkpoint->blocks);
}
