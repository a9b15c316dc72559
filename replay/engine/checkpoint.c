// A trace can start from a checkpoint: segments and live blocks, each from the lowest address up.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/engine/state.h"
#include "trace/model/pytorch_rules.h"

bool checkpoint_gather(struct engine *engine, const struct event *event)
{
    struct checkpoint *checkpoint = &engine->checkpoint;
    if (event->allocation && site_requests(engine->catalog, event->site)) {
        arrput(checkpoint->blocks, ((struct checkpoint_block){.allocation = *event->allocation}));
        return true;
    }
    if (event->type == EVENT_EXTENT && checkpoint->blocks)
        arrlast(checkpoint->blocks).extent = event->size;
    else if (event_segment_change(event) > 0)
        arrput(checkpoint->segments,
               ((struct gpumem_saved_segment){.address = event->address,
                                              .size = event->size,
                                              .stream = request_at(engine, event->site, 0).stream,
                                              .private_pool = event->site->private_pool,
                                              .mapped = event->type == EVENT_SEGMENT_MAP,
                                              .small = text_equal(event->text, PYTORCH_SMALL_MARK)}));
    return false;
}

static bool ask_anew(struct engine *engine, const struct allocation *block)
{
    struct gpumem_request request = request_at(engine, block->site, block->size);
    struct event event = {
        .type = EVENT_ALLOCATE, .number = block->event, .site = block->site, .size = block->size};
    struct gpumem_grant grant;
    if (!recorded_start(engine, &event))
        return false;
    engine->device.recorded.address = block->address;
    engine->device.recorded.size = block->site->kind == KIND_REQUEST ? 0 : block->size;
    if (!allocator_allocate(&engine->allocator, &request, &grant))
        return engine_end(engine, OUTCOME_OOM, &event);
    engine_hold(engine, block, grant);
    return true;
}

// True where all is as it was.
static bool rebuild(struct engine *engine)
{
    struct checkpoint_block *blocks = engine->checkpoint.blocks;
    struct gpumem_saved_block *saved = NULL;
    size_t next = 0, restored = 0;
    bool whole = true;
    FOR_EACH (segment, engine->checkpoint.segments) {
        while (next < arrlenu(blocks) && blocks[next].allocation.address < segment->address)
            next++;
        size_t first = next;
        ARRAY_CLEAR(saved);
        for (; next < arrlenu(blocks) && blocks[next].allocation.address - segment->address < segment->size;
             next++)
            arrput(saved, ((struct gpumem_saved_block){
                              .address = blocks[next].allocation.address,
                              .size = blocks[next].allocation.size,
                              .stream = request_at(engine, blocks[next].allocation.site, 0).stream,
                              .extent = blocks[next].extent}));
        segment->blocks = saved;
        segment->block_count = next - first;
        engine->device.recorded.address = segment->address;
        engine->device.recorded.size = segment->size;
        whole &= segment->size && allocator_restore(&engine->allocator, segment);
        for (size_t i = first; i < next; i++) {
            if (saved[i - first].grant.address) {
                engine_hold(engine, &blocks[i].allocation, saved[i - first].grant);
                blocks[i].restored = true;
                restored++;
            }
        }
    }
    arrfree(saved);
    engine->life.started |= engine->device.reserved > 0;
    return whole && restored == arrlenu(blocks);
}

bool checkpoint_restore(struct engine *engine)
{
    struct checkpoint *checkpoint = &engine->checkpoint;
    if (!checkpoint->segments && !checkpoint->blocks)
        return true;
    const struct replay_spec *spec = engine->spec;
    const struct gpumem_strategy *strategy = engine->allocator.strategy;
    // Another allocator would never have made this layout, and one with no pool has none to keep.
    bool same = !spec->config && (spec->recorded_settings ||
                                  text_equal(strategy->name, engine->catalog->pools[spec->pool].strategy));
    bool kept = same && (strategy == &direct_strategy || (strategy->restore && rebuild(engine)));
    engine->result->approximate |= !kept;
    engine->result->exact &= kept;
    bool ok = true;
    FOR_EACH (block, checkpoint->blocks)
        if (ok && !block->restored)
            ok = ask_anew(engine, &block->allocation);
    checkpoint_free(checkpoint);
    return ok;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    arrfree(checkpoint->segments);
    arrfree(checkpoint->blocks);
}
