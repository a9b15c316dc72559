#include "replay/engine/script.h"

#include "lib/containers.h"
#include "lib/size.h"

struct scripted_block {
    struct allocation allocation; // with no site where it has been freed
    bool withheld;
};

static bool send(struct script_reader *reader, enum event_type type, const struct allocation *block,
                 const struct event *now)
{
    struct event event = {type, now->number, now->time_us, block->site, block->address, block->size, block};
    return reader->target.follow(reader->target.state, &event);
}

static bool send_survivors(struct script_reader *reader, const struct event *now)
{
    bool goes_on = true;
    FOR_EACH (slot, reader->deferred) {
        struct scripted_block *block = &reader->blocks[*slot];
        if (goes_on && block->withheld && block->allocation.site) {
            block->withheld = false;
            goes_on = send(reader, EVENT_ALLOCATE, &block->allocation, now);
        }
    }
    ARRAY_CLEAR(reader->deferred);
    return goes_on;
}

// All of them come at the number of the failure, which a replay that runs out then names as its own.
static void send_moves(struct script_reader *reader, const struct event *failure)
{
    struct {
        int64_t key;
        struct allocation value;
    } *live = NULL;
    FOR_EACH (block, reader->blocks)
        if (block->allocation.site)
            hmput(live, block->allocation.event, block->allocation);
    reader->made_up = true;
    size_t slot = arrlenu(reader->blocks);
    bool goes_on = true;
    for (size_t i = 0; goes_on && i < reader->script->move_count; i++) {
        const struct scripted_move *move = &reader->script->moves[i];
        struct allocation block = {failure->number, failure->time_us, .size = move->size, .site = move->site,
                                   .slot = slot};
        if (move->site) {
            hmput(live, move->id, block);
            goes_on = send(reader, EVENT_ALLOCATE, &block, failure);
            slot++;
        } else if ((block = hmget(live, move->id)).site) {
            goes_on =
                send(reader, EVENT_FREE, &block, failure) && send(reader, EVENT_COMPLETE, &block, failure);
            (void)hmdel(live, move->id);
        }
    }
    hmfree(live);
}

// True where the target is not to see the event.
static bool withhold(struct script_reader *reader, const struct event *event, bool skipping)
{
    const struct allocation *allocation = event->allocation;
    while (arrlenu(reader->blocks) <= allocation->slot)
        arrput(reader->blocks, (struct scripted_block){0});
    struct scripted_block *block = &reader->blocks[allocation->slot];
    if (allocation->site->pool != reader->script->pool || !site_requests(reader->catalog, allocation->site))
        return false;
    if (event->type == EVENT_ALLOCATE)
        *block = (struct scripted_block){*allocation, skipping};
    else
        block->allocation.site = NULL;
    if (event->type == EVENT_ALLOCATE && skipping)
        arrput(reader->deferred, allocation->slot);
    return block->withheld;
}

bool script_follow(void *state, const struct event *event)
{
    struct script_reader *reader = state;
    const struct script *script = reader->script;
    for (; reader->range < script->skipped_count && event->number >= script->skipped[reader->range].end;
         reader->range++)
        if (!send_survivors(reader, event))
            return false;
    if (event->number == script->from_event && script->move_count) {
        // The failure itself may be all that tells how much of the GPU was free.
        struct event passed = *event;
        passed.size = 0;
        passed.recovered = true;
        if (send_survivors(reader, event) && reader->target.follow(reader->target.state, &passed))
            send_moves(reader, event);
        return false;
    }
    bool skipping =
        reader->range < script->skipped_count && event->number >= script->skipped[reader->range].start;
    if (event->allocation ? withhold(reader, event, skipping) : skipping && event->type == EVENT_FAILURE)
        return true;
    return reader->target.follow(reader->target.state, event);
}

void script_reader_free(struct script_reader *reader)
{
    arrfree(reader->blocks);
    arrfree(reader->deferred);
}
