// A trace can start from a checkpoint: segments and live blocks, each from the lowest address up.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/state.h"
#include "trace/pytorch_rules.h"

void checkpoint_gather(struct checkpoint *checkpoint, const struct event *event)
{
    if (event->allocation)
        arrput(checkpoint->blocks, ((struct checkpoint_block){.allocation = *event->allocation}));
    else if (event->type == EVENT_EXTENT && checkpoint->blocks)
        arrlast(checkpoint->blocks).extent = event->size;
    else if (event_segment_change(event) > 0)
        arrput(checkpoint->segments,
               ((struct saved_segment){.address = event->address,
                                       .size = event->size,
                                       .stream = event->site->stream,
                                       .private_pool = event->site->private_pool,
                                       .expandable = event->type == EVENT_SEGMENT_MAP,
                                       .small = text_equal(event->text, PYTORCH_SMALL_MARK)}));
}

static bool ran_out(struct engine *engine, const struct site *site, uint64_t size)
{
    return engine_end(engine, OUTCOME_OOM,
                      &(struct event){.type = EVENT_ALLOCATE, .site = site, .size = size});
}

static bool ask_anew(struct engine *engine, const struct allocation *block)
{
    struct request request = request_at(engine, block->site, block->size);
    struct grant grant = {0};
    engine->result->approximate = true;
    engine->result->exact = false;
    if (!engine->plan->strategy->allocate(engine->pool, &request, &grant))
        return ran_out(engine, block->site, block->size);
    engine_hold(engine, block, grant);
    return true;
}

static void rebuild(struct engine *engine)
{
    struct checkpoint_block *blocks = engine->checkpoint.blocks;
    struct saved_block *saved = NULL;
    size_t next = 0;
    FOR_EACH (segment, engine->checkpoint.segments) {
        while (next < arrlenu(blocks) && blocks[next].allocation.address < segment->address)
            next++;
        size_t first = next;
        ARRAY_CLEAR(saved);
        for (; next < arrlenu(blocks) && blocks[next].allocation.address - segment->address < segment->size;
             next++)
            arrput(saved, ((struct saved_block){.address = blocks[next].allocation.address,
                                                .size = blocks[next].allocation.size,
                                                .extent = blocks[next].extent}));
        segment->blocks = saved;
        segment->block_count = next - first;
        engine->device.recorded.address = segment->address;
        engine->device.recorded.size = segment->size;
        engine->result->exact &= segment->size && engine->plan->strategy->restore(engine->pool, segment);
        for (size_t i = first; i < next; i++) {
            if (saved[i - first].grant.handle) {
                engine_hold(engine, &blocks[i].allocation, saved[i - first].grant);
                blocks[i].restored = true;
            }
        }
    }
    arrfree(saved);
}

bool checkpoint_restore(struct engine *engine)
{
    struct checkpoint *checkpoint = &engine->checkpoint;
    if (!checkpoint->segments && !checkpoint->blocks)
        return true;
    const struct plan *plan = engine->plan;
    // Another allocator would never have made this layout.
    if (plan->strategy->restore && !plan->config &&
        text_equal(plan->strategy->name, engine->catalog->pools[plan->pool].strategy))
        rebuild(engine);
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
