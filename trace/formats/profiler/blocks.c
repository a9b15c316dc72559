// Pairs allocations with frees. The profiler misses what other threads do, such as NCCL's, and then the total
// moves with no record. Each such step is put down to the likeliest blocks, so that the totals stay true.
#include "lib/containers.h"
#include "lib/size.h"
#include "trace/formats/profiler/profiler.h"

enum {
    MOST_SEARCHED = 1024
};

struct pairing {
    struct layout *layout;
    int32_t *block_at; // by record
    bool *unseen_end;  // by block
    int32_t *suspects; // the live blocks with an unseen end, or with no place, oldest first
    uint64_t older;    // the bytes from before the trace that nothing has accounted for yet
};

static int32_t add_block(struct pairing *pairing, struct stay block, bool unseen_end)
{
    arrput(pairing->layout->blocks, block);
    arrput(pairing->unseen_end, unseen_end);
    return (int32_t)arrlen(pairing->layout->blocks) - 1;
}

static void pair(struct pairing *pairing)
{
    struct layout *layout = pairing->layout;
    struct {
        uint64_t key; // an address
        int32_t value;
    } *live = NULL;
    for (int32_t i = 0; i < layout->count; i++) {
        const struct record *record = &layout->records[i];
        int32_t block = record->type == EVENT_FAILURE || hmgeti(live, record->address) < 0
                            ? -1
                            : hmget(live, record->address);
        bool ends = block >= 0 && record->type == EVENT_FREE && layout->blocks[block].size == record->size;
        if (block >= 0) {
            layout->blocks[block].to = i;
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): add_block has made its place
            pairing->unseen_end[block] = !ends;
            (void)hmdel(live, record->address);
        }
        if (record->type == EVENT_ALLOCATE) {
            block = add_block(pairing, (struct stay){record->address, record->size, i, AFTER_ALL}, true);
            hmput(live, record->address, block);
        } else if (record->type == EVENT_FREE && !ends) {
            block = add_block(pairing, (struct stay){record->address, record->size, BEFORE_ALL, i}, false);
        }
        arrput(pairing->block_at, block);
    }
    hmfree(live);
}

static ptrdiff_t oldest_searched(const struct pairing *pairing)
{
    return MAX(arrlen(pairing->suspects) - MOST_SEARCHED, 0);
}

// A block that is freed and was never seen made is from an unexplained rise, or from before the trace.
static void find_birth(struct pairing *pairing, struct stay *block)
{
    for (ptrdiff_t i = arrlen(pairing->suspects) - 1; i >= oldest_searched(pairing); i--) {
        struct stay *rise = &pairing->layout->blocks[pairing->suspects[i]];
        if (rise->address || rise->size < block->size)
            continue;
        block->from = rise->from;
        if (!(rise->size -= block->size))
            arrdel(pairing->suspects, i);
        return;
    }
    pairing->older = sub_saturating(pairing->older, block->size);
}

enum likelihood {
    PLACE_USED_AGAIN,
    MADE_UNSEEN,
    NEVER_FREED,
    LIKELIHOODS,
};

static enum likelihood likelihood_of(const struct stay *block)
{
    return block->to != AFTER_ALL ? PLACE_USED_AGAIN : !block->address ? MADE_UNSEEN : NEVER_FREED;
}

static void end_unseen(struct pairing *pairing, int32_t now, uint64_t bytes)
{
    for (enum likelihood likelihood = 0; likelihood < LIKELIHOODS; likelihood++) {
        for (ptrdiff_t i = arrlen(pairing->suspects) - 1, oldest = oldest_searched(pairing);
             bytes && i >= oldest; i--) {
            struct stay *block = &pairing->layout->blocks[pairing->suspects[i]];
            if (likelihood_of(block) != likelihood || (block->address && block->size > bytes) ||
                block->to < now)
                continue;
            if (block->size > bytes) {
                block->size -= bytes;
                add_block(pairing, (struct stay){0, bytes, block->from, now}, true);
                return;
            }
            block->to = now;
            bytes -= block->size;
            arrdel(pairing->suspects, i);
        }
    }
    bytes = MIN(bytes, pairing->older);
    pairing->older -= bytes;
    add_block(pairing, (struct stay){0, bytes, BEFORE_ALL, now}, true);
}

static uint64_t allocated_before(const struct record *record)
{
    return record->type == EVENT_ALLOCATE ? sub_saturating(record->allocated, record->size)
           : record->type == EVENT_FREE   ? record->allocated + record->size
                                          : record->allocated;
}

void layout_find_blocks(struct layout *layout)
{
    struct pairing pairing = {layout, .older = allocated_before(layout->records)};
    pair(&pairing);
    for (int32_t i = 0; i < layout->count; i++) {
        const struct record *record = &layout->records[i];
        uint64_t before = allocated_before(record), known = i ? record[-1].allocated : before;
        layout->unseen_steps += before != known;
        if (before > known) {
            int32_t rise = add_block(&pairing, (struct stay){0, before - known, i, AFTER_ALL}, true);
            arrput(pairing.suspects, rise);
        } else if (before < known) {
            end_unseen(&pairing, i, known - before);
        }
        int32_t block = pairing.block_at[i];
        if (record->type == EVENT_ALLOCATE && pairing.unseen_end[block])
            arrput(pairing.suspects, block);
        else if (record->type == EVENT_FREE && layout->blocks[block].from == BEFORE_ALL)
            find_birth(&pairing, &layout->blocks[block]);
    }
    add_block(&pairing, (struct stay){0, pairing.older, BEFORE_ALL, AFTER_ALL}, false);
    size_t kept = 0;
    FOR_EACH (block, layout->blocks)
        if (block->size)
            layout->blocks[kept++] = *block;
    arrsetlen(layout->blocks, kept);
    arrfree(pairing.block_at);
    arrfree(pairing.unseen_end);
    arrfree(pairing.suspects);
}

uint64_t layout_make_up_place(struct layout *layout, uint64_t size)
{
    uint64_t place = MADE_UP_PLACES + layout->next_place;
    layout->next_place = (layout->next_place + round_up(size, GIB) + GIB) % (SIZE_UNLIMITED / 4);
    return place;
}
