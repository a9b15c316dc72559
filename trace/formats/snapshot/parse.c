#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/snapshot/snapshot.h"

enum {
    FIRST_ITEMS = 64,
    MOST_LISTS = 2 * MOST_DEVICES,
    // A pickle can use one list many times, so its size is no bound on these.
    MOST_PARTS = 1 << 22,
};

static bool read_number(pickle_value dict, const char *key, uint64_t highest, uint64_t *number,
                        struct error *error)
{
    pickle_value value = pickle_get(dict, key);
    *number = (uint64_t)pickle_integer(value);
    if (pickle_type(value) != PICKLE_INTEGER)
        return FAIL(error, "its '%s' is missing or is no integer", key);
    return *number <= highest || FAIL(error, "its '%s' is out of range", key);
}

static bool count_parts(struct snapshot *snapshot, size_t count, struct error *error)
{
    snapshot->parts += count;
    return snapshot->parts <= MOST_PARTS ||
           FAIL(error, "there are over %s segments, blocks and repeated entries",
                count_text(MOST_PARTS).text);
}

static void read_pool(pickle_value id, struct entry *entry)
{
    entry->pool_known = pickle_length(id) == 2;
    entry->private_pool =
        (uint64_t)pickle_integer(pickle_item(id, 0)) << 32 | (uint64_t)pickle_integer(pickle_item(id, 1));
}

static struct history *history_of(struct snapshot *snapshot, uint64_t device)
{
    while (arrlenu(snapshot->histories) <= device) {
        struct history history = {.device = (int)arrlen(snapshot->histories)};
        arrput(snapshot->histories, history);
    }
    return &snapshot->histories[device];
}

// Older releases give a block no address, and keep its request in a list of its own.
static bool parse_block(pickle_value block, const struct entry *segment, uint64_t *address,
                        struct history *history, struct error *error)
{
    uint64_t size;
    const char *state = pickle_text(pickle_get(block, "state"));
    if (!read_number(block, "size", segment->address + segment->size - *address, &size, error))
        return FAIL_WITHIN(error, "a block");
    if (!state)
        return FAIL(error, "a block has no 'state'");
    pickle_value past = pickle_item(pickle_get(block, "history"), 0);
    uint64_t requested =
        (uint64_t)pickle_integer(past ? pickle_get(past, "real_size") : pickle_get(block, "requested_size"));
    struct live_block live = {.key = *address,
                              .entry = *segment,
                              .extent = size,
                              .pending = !text_equal(state, "active_allocated")};
    live.entry.address = *address;
    live.entry.size = requested && requested <= size ? requested : size;
    live.entry.frames = pickle_get(past ? past : block, "frames");
    if (text_starts(state, "active"))
        hmputs(history->blocks, live);
    *address += size;
    return true;
}

static bool parse_segment(pickle_value value, struct snapshot *snapshot, struct error *error)
{
    uint64_t device;
    struct entry segment = {
        .stream = (uint64_t)pickle_integer(pickle_get(value, "stream")),
        .small = text_equal(pickle_text(pickle_get(value, "segment_type")), "small"),
        .expandable = pickle_integer(pickle_get(value, "is_expandable")),
        .frames = pickle_get(value, "frames"),
    };
    read_pool(pickle_get(value, "segment_pool_id"), &segment);
    if (!read_number(value, "device", MOST_DEVICES - 1, &device, error) ||
        !read_number(value, "address", SIZE_UNLIMITED / 2, &segment.address, error) ||
        !read_number(value, "total_size", SIZE_LARGEST, &segment.size, error))
        return false;
    struct history *history = history_of(snapshot, device);
    arrput(history->segments, segment);
    pickle_value blocks = pickle_get(value, "blocks");
    uint64_t address = segment.address;
    if (!count_parts(snapshot, 1 + pickle_length(blocks), error))
        return false;
    for (size_t i = 0; i < pickle_length(blocks); i++)
        if (!parse_block(pickle_item(blocks, i), &segment, &address, history, error))
            return false;
    return true;
}

// A token names a gathered list and one of its entries.
#define TOKEN(list, entry) ((int64_t)(entry)*MOST_LISTS + (list))
#define NO_ENTRY (-1)

// Adds at most one entry.
static bool parse_entry(const struct snapshot *snapshot, pickle_value value, struct entry **entries,
                        struct error *error)
{
    static const struct {
        const char *action;
        enum event_type type;
    } actions[] = {
        {"alloc", EVENT_ALLOCATE},
        {"free_requested", EVENT_FREE},
        {"free_completed", EVENT_COMPLETE},
        {"segment_alloc", EVENT_SEGMENT_ALLOCATE},
        {"segment_free", EVENT_SEGMENT_FREE},
        {"segment_map", EVENT_SEGMENT_MAP},
        {"segment_unmap", EVENT_SEGMENT_UNMAP},
        {"oom", EVENT_FAILURE},
        {"free", EVENT_COMPLETE},
    };
    if (pickle_type(value) == PICKLE_TAKEN) {
        int64_t token = pickle_integer(value);
        if (token != NO_ENTRY) {
            struct entry again = snapshot->gathered[token % MOST_LISTS].entries[token / MOST_LISTS];
            arrput(*entries, again);
        }
        return true;
    }
    const char *action = pickle_text(pickle_get(value, "action"));
    if (!action)
        return FAIL(error, "it has no 'action'");
    size_t known = 0;
    while (known < COUNT_OF(actions) && !text_equal(action, actions[known].action))
        known++;
    // The others, such as "snapshot", are remarks that move no memory.
    if (known == COUNT_OF(actions))
        return true;
    struct entry entry = {
        .type = actions[known].type,
        .stream = (uint64_t)pickle_integer(pickle_get(value, "stream")),
        .time_us = MAX(pickle_integer(pickle_get(value, "time_us")), 0),
        .frames = pickle_get(value, "frames"),
    };
    entry.expandable = entry.type == EVENT_SEGMENT_MAP || entry.type == EVENT_SEGMENT_UNMAP;
    entry.asked = entry_releases(&entry) && frames_call(entry.frames, "empty_cache");
    read_pool(pickle_get(value, "pool_id"), &entry);
    if (!read_number(value, entry.type == EVENT_FAILURE ? "device_free" : "addr", SIZE_UNLIMITED / 2,
                     &entry.address, error) ||
        !read_number(value, "size", entry.type == EVENT_FAILURE ? UINT64_MAX : SIZE_LARGEST, &entry.size,
                     error))
        return false;
    entry.size = MIN(entry.size, SIZE_LARGEST);
    arrput(*entries, entry);
    return true;
}

static struct gathered *gathered_from(const struct snapshot *snapshot, pickle_value list)
{
    for (ptrdiff_t i = arrlen(snapshot->gathered); i--;)
        if (snapshot->gathered[i].list == list)
            return &snapshot->gathered[i];
    return NULL;
}

// An item that is declined stays in its list, so what is wrong with it is said only if that is a history.
static bool take(void *context, pickle_value list, pickle_value item, int64_t *token)
{
    struct snapshot *snapshot = context;
    if (pickle_type(item) == PICKLE_DICT && !pickle_get(item, "action"))
        return false;
    struct gathered *gathered = gathered_from(snapshot, list);
    if (!gathered && arrlen(snapshot->gathered) == MOST_LISTS)
        return false;
    if (!gathered) {
        arrput(snapshot->gathered, (struct gathered){list});
        gathered = &arrlast(snapshot->gathered);
    }
    if (gathered->items < FIRST_ITEMS && pickle_get(item, "category"))
        snapshot->of_profiler = true;
    struct error unused;
    size_t before = arrlenu(gathered->entries);
    if (!parse_entry(snapshot, item, &gathered->entries, &unused))
        return false;
    gathered->items++;
    *token = arrlenu(gathered->entries) > before ? TOKEN(gathered - snapshot->gathered, before) : NO_ENTRY;
    return true;
}

static bool parse_history(pickle_value list, struct snapshot *snapshot, struct history *history,
                          struct error *error)
{
    struct gathered none = {0}, *found = gathered_from(snapshot, list), *gathered = found ? found : &none;
    if (pickle_type(list) != PICKLE_LIST)
        return FAIL(error, "device_traces[%d] is no list", history->device);
    if (!gathered->borrowed && !pickle_length(list)) {
        history->entries = gathered->entries;
        return gathered->borrowed = true;
    }
    FOR_EACH (entry, gathered->entries)
        arrput(history->entries, *entry);
    for (size_t i = 0; i < pickle_length(list); i++)
        if (!parse_entry(snapshot, pickle_item(list, i), &history->entries, error))
            return FAIL_WITHIN(error, "device_traces[%d][%zu]", history->device, gathered->items + i);
    return count_parts(snapshot, arrlenu(history->entries), error);
}

static bool parse(pickle_value root, struct snapshot *snapshot, struct error *error)
{
    // torch.cuda.memory_snapshot() gives the segments alone.
    pickle_value segments = pickle_type(root) == PICKLE_LIST ? root : pickle_get(root, "segments");
    pickle_value traces = pickle_get(root, "device_traces");
    if (pickle_type(segments) != PICKLE_LIST || gathered_from(snapshot, segments))
        return FAIL(error, "it is a pickle, but no PyTorch memory snapshot: it has no list of 'segments'");
    if (snapshot->of_profiler)
        return FAIL(error,
                    "it is what PyTorch's profile_plot writes, which has no true figures for the pool; "
                    "save the same profile with export_chrome_trace(\"trace.json\")");
    if ((traces && pickle_type(traces) != PICKLE_LIST) || pickle_length(traces) > MOST_DEVICES ||
        gathered_from(snapshot, traces))
        return FAIL(error, "its 'device_traces' is no list of devices");
    snapshot->settings =
        pickle_text(pickle_get(pickle_get(root, "allocator_settings"), "PYTORCH_CUDA_ALLOC_CONF"));
    for (size_t i = 0; i < pickle_length(segments); i++)
        if (!parse_segment(pickle_item(segments, i), snapshot, error))
            return FAIL_WITHIN(error, "it is no valid PyTorch memory snapshot: segments[%zu]", i);
    for (size_t device = 0; device < pickle_length(traces); device++) {
        struct history *history = history_of(snapshot, device);
        if (!parse_history(pickle_item(traces, device), snapshot, history, error))
            return FAIL_WITHIN(error, "it is no valid PyTorch memory snapshot");
        FOR_EACH (entry, history->entries)
            snapshot->has_frames |= entry->type == EVENT_ALLOCATE && pickle_length(entry->frames);
    }
    return true;
}

bool snapshot_read(struct input *input, struct snapshot *snapshot, struct error *error)
{
    struct pickle *pickle;
    if (!pickle_load(input, &(struct pickle_taker){take, snapshot, sizeof(struct entry)}, &pickle, error))
        return false;
    snapshot->pickle = pickle;
    return parse(pickle_root(pickle), snapshot, error);
}

void snapshot_free(struct snapshot *snapshot)
{
    FOR_EACH (history, snapshot->histories)
        history_free(history);
    FOR_EACH (gathered, snapshot->gathered)
        if (!gathered->borrowed)
            arrfree(gathered->entries);
    arrfree(snapshot->histories);
    arrfree(snapshot->gathered);
    if (snapshot->pickle)
        pickle_free(snapshot->pickle);
}
