// Where the total reserved rises, the pool took a segment for that request. A block in no such segment shows
// part of one from before the trace. Where the total falls, segments went that are never used again. The rest
// of the total is in segments that the trace never touches, which get made-up places.
#include "lib/containers.h"
#include "trace/formats/profiler/profiler.h"
#include "trace/model/pytorch_rules.h"

// Every segment starts and ends on one.
#define PAGE PYTORCH_SMALL_SEGMENT
// These bound the work on a file whose figures are nonsense.
#define MOST_PIECES (1 << 21)
#define MOST_STEPS_A_RECORD 4096

// A new segment whole, and otherwise one page.
struct piece {
    struct stay stay;
    int32_t busy_until;
    bool displaced; // by a later piece, so it must have gone
    bool goes_on;   // a block reaches into the next page
};

struct search {
    struct layout *layout;
    struct piece *pieces;
    struct {
        uint64_t key;  // a page's address
        int32_t value; // its piece, from 1
    } * owners;
    uint64_t *released; // by record
    int32_t last_release;
    uint64_t untouched; // of the bytes at the start
    int64_t steps_left;
    bool failed;
};

static uint64_t reserved_before(const struct layout *layout, int32_t at)
{
    const struct record *record = &layout->records[at];
    bool first_ever = record->type == EVENT_ALLOCATE && record->allocated == record->size &&
                      record->reserved <= round_up(record->size, PYTORCH_LARGE_SEGMENT);
    return at ? record[-1].reserved : first_ever ? 0 : record->reserved;
}

// Expandable segments grow by pages of one size, wherever the request starts.
static bool is_expandable(const struct layout *layout)
{
    int64_t votes = 0;
    for (int32_t i = 0; i < layout->count; i++) {
        const struct record *record = &layout->records[i];
        uint64_t rise = sub_saturating(record->reserved, reserved_before(layout, i));
        bool ordinary =
            rise == pytorch_segment_size(record->size, PYTORCH_LARGE_SEGMENT) && record->address % PAGE == 0;
        if (record->type == EVENT_ALLOCATE && rise && record->size > PYTORCH_LARGEST_SMALL)
            votes += rise % PYTORCH_LARGE_SEGMENT ? -ordinary : !ordinary;
    }
    return votes > 0;
}

static bool may_go_on(struct search *search)
{
    return search->steps_left-- > 0 && hmlen(search->owners) < MOST_PIECES &&
           arrlen(search->pieces) < MOST_PIECES;
}

static struct piece *owner_of(struct search *search, uint64_t page)
{
    int32_t owner = hmget(search->owners, page);
    return owner ? &search->pieces[owner - 1] : NULL;
}

static void add_piece(struct search *search, struct stay stay)
{
    stay.to = AFTER_ALL;
    arrput(search->pieces, ((struct piece){stay, stay.from}));
    for (uint64_t page = stay.address;
         stay.address < MADE_UP_PLACES && page < stay.address + stay.size && may_go_on(search);
         page += PAGE) {
        struct piece *earlier = owner_of(search, page);
        if (earlier)
            earlier->displaced = true;
        hmput(search->owners, page, (int32_t)arrlen(search->pieces));
    }
}

static bool is_vacant(struct search *search, uint64_t page, int32_t since)
{
    const struct piece *owner = owner_of(search, page);
    return !owner || owner->busy_until < since;
}

// Both of these return how much the pool took for the request.
static uint64_t take_segment(struct search *search, int32_t now, uint64_t before)
{
    const struct record *record = &search->layout->records[now];
    const struct piece *owner = owner_of(search, record->address);
    // The pool can also trade a segment for one of the same size.
    bool outgrows = owner && owner->stay.from != BEFORE_ALL &&
                    record->address + record->size > owner->stay.address + owner->stay.size;
    if (record->address % PAGE || (record->reserved == before && !outgrows) ||
        !is_vacant(search, record->address, now))
        return 0;
    uint64_t size = MAX(pytorch_segment_size(record->size, PYTORCH_LARGE_SEGMENT),
                        sub_saturating(record->reserved, before));
    add_piece(search,
              (struct stay){record->address, size, now, .small = record->size <= PYTORCH_LARGEST_SMALL});
    return size;
}

static uint64_t take_pages(struct search *search, int32_t now, uint64_t before)
{
    const struct record *record = &search->layout->records[now];
    bool small = record->size <= PYTORCH_LARGEST_SMALL;
    uint64_t rise = sub_saturating(record->reserved, before), end = record->address + record->size, taken = 0;
    // Pages were given back just before, so the total does not show how many were taken.
    bool masked = record->reserved < before || rise % (small ? PAGE : PYTORCH_LARGE_SEGMENT);
    if (masked)
        search->last_release = now;
    for (uint64_t page = round_down(record->address, PAGE);
         (taken + PAGE <= rise || (masked && page < end)) && page < end + PYTORCH_LARGE_SEGMENT &&
         may_go_on(search);
         page += PAGE) {
        if (is_vacant(search, page, search->last_release)) {
            add_piece(search, (struct stay){page, PAGE, now, .small = small});
            taken += PAGE;
        }
    }
    return taken;
}

// It is from before the trace, or else the pool traded idle memory for it.
static void add_unexplained(struct search *search, uint64_t page, const struct stay *block)
{
    bool older = search->untouched >= PAGE || block->from == BEFORE_ALL;
    add_piece(search, (struct stay){page, PAGE, older ? BEFORE_ALL : block->from,
                                    .small = block->size <= PYTORCH_LARGEST_SMALL});
    if (!older)
        search->released[block->from] += PAGE;
    search->failed |= older && search->untouched < PAGE;
    search->untouched -= older ? MIN(PAGE, search->untouched) : 0;
}

static void occupy(struct search *search, const struct stay *block)
{
    uint64_t end = block->address + block->size;
    for (uint64_t page = round_down(block->address, PAGE); page < end && may_go_on(search);) {
        if (!owner_of(search, page))
            add_unexplained(search, page, block);
        struct piece *piece = owner_of(search, page);
        if (!piece)
            return;
        piece->busy_until = MAX(piece->busy_until, block->to);
        page = piece->stay.address + piece->stay.size;
        piece->goes_on |= page < end;
    }
}

static int by_birth(const void *a, const void *b)
{
    return COMPARE(((const struct stay *)a)->from, ((const struct stay *)b)->from);
}

static void find_pieces(struct search *search)
{
    struct layout *layout = search->layout;
    ARRAY_SORT(layout->blocks, by_birth);
    ptrdiff_t next = 0;
    for (int32_t now = BEFORE_ALL; now < layout->count; now++) {
        if (now != BEFORE_ALL) {
            const struct record *record = &layout->records[now];
            uint64_t before = reserved_before(layout, now);
            uint64_t held = before + (record->type != EVENT_ALLOCATE ? 0
                                      : layout->expandable           ? take_pages(search, now, before)
                                                                     : take_segment(search, now, before));
            if (held < record->reserved)
                add_piece(search, (struct stay){layout_make_up_place(layout, record->reserved - held),
                                                record->reserved - held, now});
            arrput(search->released, sub_saturating(held, record->reserved));
            search->last_release = arrlast(search->released) ? now : search->last_release;
        }
        for (; next < arrlen(layout->blocks) && layout->blocks[next].from == now; next++)
            if (layout->blocks[next].address)
                occupy(search, &layout->blocks[next]);
    }
}

static int by_birth_and_address(const void *a, const void *b)
{
    const struct stay *one = &((const struct piece *)a)->stay, *two = &((const struct piece *)b)->stay;
    return one->from != two->from ? COMPARE(one->from, two->from) : COMPARE(one->address, two->address);
}

// Joins each piece to the one before, where the two are known to be of one segment, or to share their fate.
static void join_pieces(struct search *search, bool by_fate)
{
    size_t kept = 0;
    FOR_EACH (piece, search->pieces) {
        struct piece *last = kept ? &search->pieces[kept - 1] : NULL;
        if (!last || last->stay.address + last->stay.size != piece->stay.address ||
            last->stay.from != piece->stay.from ||
            !(by_fate ? last->stay.to == piece->stay.to && last->stay.small == piece->stay.small
                      : last->goes_on)) {
            search->pieces[kept++] = *piece;
            continue;
        }
        last->stay.size += piece->stay.size;
        last->busy_until = MAX(last->busy_until, piece->busy_until);
        last->displaced |= piece->displaced;
        last->goes_on = piece->goes_on;
    }
    arrsetlen(search->pieces, kept);
}

// The ways to account for a fall in the total, from the likeliest.
enum guess {
    GUESS_DISPLACED,
    GUESS_IDLE,
    GUESS_UNTOUCHED,
    GUESS_PART_OF_IDLE,
    GUESS_PART_OF_ANY,
    GUESSES,
};

// Returns what is left of the bytes. The newest go first, as an old piece may hold blocks that never show.
static uint64_t release_pieces(struct search *search, int32_t now, uint64_t bytes, enum guess guess)
{
    for (ptrdiff_t i = arrlen(search->pieces) - 1; i >= 0 && bytes && may_go_on(search); i--) {
        struct piece *piece = &search->pieces[i], part = *piece;
        if (part.stay.to != AFTER_ALL || part.stay.from >= now ||
            (guess == GUESS_DISPLACED && !part.displaced) ||
            (guess < GUESS_PART_OF_ANY && part.busy_until >= now) ||
            (guess < GUESS_PART_OF_IDLE && part.stay.size > bytes))
            continue;
        part.stay.size = MIN(bytes, part.stay.size);
        part.stay.to = now;
        bytes -= part.stay.size;
        piece->stay.size -= part.stay.size;
        part.stay.address += piece->stay.size;
        if (piece->stay.size)
            arrput(search->pieces, part);
        else
            *piece = part;
    }
    return bytes;
}

static void add_untouched(struct layout *layout, uint64_t size, int32_t to)
{
    if (size)
        arrput(layout->segments, ((struct stay){layout_make_up_place(layout, size), size, BEFORE_ALL, to}));
}

static void release(struct search *search, int32_t now)
{
    uint64_t bytes = search->released[now];
    for (enum guess guess = 0; guess < GUESSES && bytes; guess++) {
        if (guess != GUESS_UNTOUCHED) {
            bytes = release_pieces(search, now, bytes, guess);
            continue;
        }
        uint64_t part = MIN(bytes, search->untouched);
        add_untouched(search->layout, part, now);
        search->untouched -= part;
        bytes -= part;
    }
    search->failed |= bytes != 0;
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct stay *)a)->address, ((const struct stay *)b)->address);
}

// The blocks that outlast the trace never show. They most likely fill the gaps that no request got, and then
// the untouched segments.
static void place_lasting(struct layout *layout, uint64_t untouched)
{
    ARRAY_SORT(layout->blocks, by_address);
    ARRAY_SORT(layout->segments, by_address);
    ptrdiff_t count = arrlen(layout->blocks), lasting = 0, next = 0;
    while (lasting < count &&
           (layout->blocks[lasting].address || layout->blocks[lasting].from != BEFORE_ALL ||
            layout->blocks[lasting].to != AFTER_ALL))
        lasting++;
    uint64_t left = lasting < count ? layout->blocks[lasting].size : 0;
    FOR_EACH (segment, layout->segments) {
        uint64_t at = segment->address, end = at + segment->size;
        while (segment->from == BEFORE_ALL && segment->to == AFTER_ALL && at < end && left) {
            uint64_t taken = next < count ? MIN(layout->blocks[next].address, end) : end;
            uint64_t gap = MIN(sub_saturating(taken, at), left);
            // A large segment's gap is as likely idle, so it is used only for what fits nowhere else.
            gap = segment->small ? gap : MIN(gap, sub_saturating(left, untouched));
            if (gap)
                arrput(layout->blocks, ((struct stay){at, gap, BEFORE_ALL, AFTER_ALL}));
            left -= gap;
            at = taken == end ? end : MAX(at, taken + layout->blocks[next].size);
            next += taken != end;
        }
    }
    add_untouched(layout, untouched, AFTER_ALL);
    if (lasting < count && left)
        layout->blocks[lasting] =
            (struct stay){untouched ? arrlast(layout->segments).address : 0, left, BEFORE_ALL, AFTER_ALL};
    else if (lasting < count)
        arrdel(layout->blocks, lasting);
}

bool layout_find_segments(struct layout *layout)
{
    struct search search = {layout, .last_release = BEFORE_ALL, .untouched = reserved_before(layout, 0),
                            .steps_left = MOST_PIECES + (int64_t)layout->count * MOST_STEPS_A_RECORD};
    layout->expandable = is_expandable(layout);
    find_pieces(&search);
    ARRAY_SORT(search.pieces, by_birth_and_address);
    if (!layout->expandable)
        join_pieces(&search, false);
    for (int32_t now = 0; now < layout->count; now++)
        release(&search, now);
    bool found = !search.failed && may_go_on(&search);
    if (layout->expandable)
        join_pieces(&search, true);
    FOR_EACH (piece, search.pieces)
        arrput(layout->segments, piece->stay);
    if (found)
        place_lasting(layout, search.untouched);
    else
        arrfree(layout->segments);
    arrfree(search.pieces);
    arrfree(search.released);
    hmfree(search.owners);
    return found;
}
