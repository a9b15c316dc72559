// A snapshot as torch.cuda.memory._dump_snapshot() writes it: each device's history, and the final state.
// Each of the trace's pools becomes a device.
#include "trace/formats/export.h"
#include "lib/containers.h"
#include "lib/text.h"
#include "trace/follow/block_map.h"
#include "trace/formats/snapshot/pickler.h"
#include "trace/model/pytorch_rules.h"

// The viewer wants every block inside a segment. So one that is alone gets a segment of its own, and what the
// pool has reserved beyond all those is one idle segment at this address.
#define IDLE_ADDRESS (UINT64_C(1) << 52)

enum {
    HIGHEST_ORDINAL = 63
};

struct device {
    row_id pool; // 0 where there is none of this number
    struct block_map layout;
    struct level level;
    uint64_t idle;
};

struct snapshot {
    struct pickler pickler;
    const struct catalog *catalog;
    struct device *devices, *device; // all, and the one being written
};

static void begin_dict(struct pickler *pickler)
{
    pickler_put(pickler, OPCODE_DICT);
    pickler_put(pickler, OPCODE_MARK);
}

// Ends a dict that is an item of a list.
static void end_item(struct pickler *pickler)
{
    pickler_put(pickler, OPCODE_SET_ITEMS);
    pickler_put(pickler, OPCODE_APPEND);
}

static void put_number(struct pickler *pickler, const char *key, uint64_t number)
{
    pickler_text(pickler, key);
    pickler_number(pickler, number);
}

static void put_text(struct pickler *pickler, const char *key, const char *text)
{
    pickler_text(pickler, key);
    pickler_text(pickler, text ? text : "??");
}

static void begin_list(struct pickler *pickler, const char *key)
{
    pickler_text(pickler, key);
    pickler_put(pickler, OPCODE_LIST);
}

static void put_pool_id(struct pickler *pickler, const char *key, const struct site *site)
{
    put_number(pickler, key, site->private_pool >> 32);
    pickler_number(pickler, site->private_pool & UINT32_MAX);
    pickler_put(pickler, OPCODE_PAIR);
}

static void put_stack(struct snapshot *snapshot, row_id stack)
{
    struct pickler *pickler = &snapshot->pickler;
    for (; stack; stack = snapshot->catalog->stacks[stack].caller) {
        const struct frame *frame = &snapshot->catalog->frames[snapshot->catalog->stacks[stack].frame];
        if (!pickler_recall(pickler, frame)) {
            begin_dict(pickler);
            put_text(pickler, "filename", frame->file ? frame->file : frame->module);
            put_number(pickler, "line", (uint64_t)MAX(frame->line, 0));
            put_text(pickler, "name", frame->function);
            pickler_put(pickler, OPCODE_SET_ITEMS);
            pickler_remember(pickler, frame);
        }
        pickler_put(pickler, OPCODE_APPEND);
    }
}

// A request in a backward pass shows the stack of its forward operation.
static void put_frames(struct snapshot *snapshot, const struct site *site)
{
    pickler_text(&snapshot->pickler, "frames");
    if (pickler_recall(&snapshot->pickler, site))
        return;
    pickler_put(&snapshot->pickler, OPCODE_LIST);
    pickler_remember(&snapshot->pickler, site);
    put_stack(snapshot, site->native_stack);
    put_stack(snapshot, site->forward_stack ? site->forward_stack : site->stack);
}

// What a trace starts from is no part of the history: readers work it out backwards from the final state.
static void put_entry(struct snapshot *snapshot, const char *action, const struct event *event,
                      uint64_t address, uint64_t size)
{
    struct pickler *pickler = &snapshot->pickler;
    const struct site *site = event_allocation_site(event);
    if (event_restores(event))
        return;
    begin_dict(pickler);
    put_text(pickler, "action", action);
    put_number(pickler, event->type == EVENT_FAILURE ? "device_free" : "addr", address);
    put_number(pickler, "size", size);
    put_number(pickler, "stream", site->stream);
    put_number(pickler, "time_us", (uint64_t)snapshot->catalog->run.started_us + (uint64_t)event->time_us);
    if (site->private_pool)
        put_pool_id(pickler, "pool_id", site);
    put_frames(snapshot, event->site);
    end_item(pickler);
}

static void put_request(struct snapshot *snapshot, const struct event *event, const struct placed *block)
{
    bool born = event->type == EVENT_ALLOCATE, gone = event->type == EVENT_COMPLETE;
    if (born && block->alone)
        put_entry(snapshot, "segment_alloc", event, block->address, block->size);
    put_entry(snapshot,
              born   ? "alloc"
              : gone ? "free_completed"
                     : "free_requested",
              event, block->address, block->size);
    if (gone && block->alone)
        put_entry(snapshot, "segment_free", event, block->address, block->size);
}

static const char *segment_action(enum event_type type)
{
    return type == EVENT_SEGMENT_ALLOCATE ? "segment_alloc"
           : type == EVENT_SEGMENT_FREE   ? "segment_free"
           : type == EVENT_SEGMENT_MAP    ? "segment_map"
                                          : "segment_unmap";
}

static bool visit(void *context, const struct event *event)
{
    struct snapshot *snapshot = context;
    struct device *device = snapshot->device;
    if (event_allocation_site(event)->pool != device->pool)
        return true;
    uint64_t spanned = device->layout.spanned;
    const struct placed *block = block_map_follow(&device->layout, snapshot->catalog, event);
    level_apply(&device->level, snapshot->catalog, event);
    uint64_t idle = sub_saturating(device->level.reserved, device->layout.spanned);
    if (idle != device->idle && device->idle)
        put_entry(snapshot, "segment_free", event, IDLE_ADDRESS, device->idle);
    if (block)
        put_request(snapshot, event, block);
    else if (spanned != device->layout.spanned)
        put_entry(snapshot, segment_action(event->type), event, event->address, event->size);
    else if (event_out_of_memory(event) && site_requests(snapshot->catalog, event->site))
        put_entry(snapshot, "oom", event, event->free_bytes == UNKNOWN_BYTES ? 0 : event->free_bytes,
                  event->size);
    if (idle != device->idle && idle)
        put_entry(snapshot, "segment_alloc", event, IDLE_ADDRESS, idle);
    device->idle = idle;
    return !ferror(snapshot->pickler.out);
}

static void put_block(struct snapshot *snapshot, uint64_t address, uint64_t size, const struct placed *block)
{
    struct pickler *pickler = &snapshot->pickler;
    if (!size)
        return;
    begin_dict(pickler);
    put_number(pickler, "address", address);
    put_number(pickler, "size", size);
    put_number(pickler, "requested_size", block ? MIN(block->size, size) : 0);
    put_text(pickler, "state",
             !block         ? "inactive"
             : block->freed ? "active_pending_free"
                            : "active_allocated");
    put_frames(snapshot, block ? block->site : snapshot->catalog->sites);
    end_item(pickler);
}

// `blocks` are those that start in it.
static void put_segment(struct snapshot *snapshot, struct span span, const struct placed *blocks,
                        size_t count)
{
    struct pickler *pickler = &snapshot->pickler;
    uint64_t at = span.address, end = at + span.size, requested = 0, active = 0, allocated = 0;
    bool small = span.paged ? count && span.size % PYTORCH_LARGE_SEGMENT : span.size == PYTORCH_SMALL_SEGMENT;
    begin_dict(pickler);
    begin_list(pickler, "blocks");
    for (size_t i = 0; i < count; i++) {
        uint64_t next = i + 1 < count ? blocks[i + 1].address : end;
        uint64_t size = MIN(round_up(blocks[i].size, PYTORCH_BLOCK_STEP), next - blocks[i].address);
        put_block(snapshot, at, blocks[i].address - at, NULL);
        put_block(snapshot, blocks[i].address, size, &blocks[i]);
        at = blocks[i].address + size;
        requested += MIN(blocks[i].size, size);
        active += size;
        allocated += blocks[i].freed ? 0 : size;
        small = span.paged ? blocks[i].size <= PYTORCH_LARGEST_SMALL : small;
    }
    put_block(snapshot, at, end - at, NULL);
    put_number(pickler, "device", (uint64_t)(snapshot->device - snapshot->devices));
    put_number(pickler, "address", span.address);
    put_number(pickler, "total_size", span.size);
    put_number(pickler, "allocated_size", allocated);
    put_number(pickler, "active_size", active);
    put_number(pickler, "requested_size", requested);
    put_number(pickler, "stream", span.site->stream);
    put_text(pickler, "segment_type", small ? "small" : "large");
    put_pool_id(pickler, "segment_pool_id", span.site);
    pickler_text(pickler, "is_expandable");
    pickler_put(pickler, span.paged ? OPCODE_TRUE : OPCODE_FALSE);
    put_frames(snapshot, span.site);
    end_item(pickler);
}

static void put_final_state(struct snapshot *snapshot)
{
    struct device *device = snapshot->device;
    const struct placed *blocks = block_map_blocks(&device->layout);
    size_t next = 0;
    struct span *spans = block_map_spans(&device->layout);
    FOR_EACH (span, spans) {
        size_t count;
        const struct placed *inside = span_blocks(span, blocks, &next, &count);
        put_segment(snapshot, *span, inside, count);
    }
    FOR_EACH (block, blocks)
        if (block->alone)
            put_segment(snapshot, (struct span){block->address, block->size, block->site}, block, 1);
    if (device->idle)
        put_segment(snapshot, (struct span){IDLE_ADDRESS, device->idle, snapshot->catalog->sites}, NULL, 0);
    arrfree(spans);
}

struct claim {
    row_id pool;
    int rank;
    size_t number;
};

static int by_rank(const void *a, const void *b)
{
    const struct claim *one = a, *two = b;
    return one->rank != two->rank ? COMPARE(one->rank, two->rank) : COMPARE(one->pool, two->pool);
}

static bool take_number(row_id **pools, struct claim claim)
{
    while (arrlenu(*pools) <= claim.number)
        arrput(*pools, 0);
    if (!(*pools)[claim.number])
        (*pools)[claim.number] = claim.pool;
    return (*pools)[claim.number] == claim.pool;
}

row_id *snapshot_devices(const struct catalog *catalog)
{
    struct claim *claims = NULL;
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++) {
        const struct gpu *gpu = &catalog->gpus[catalog->pools[pool].gpu];
        if (catalog_pool_counts(catalog, pool))
            arrput(claims, ((struct claim){pool, catalog->processes[gpu->process].rank,
                                           MIN((unsigned)gpu->ordinal, HIGHEST_ORDINAL)}));
    }
    ARRAY_SORT(claims, by_rank);
    row_id *pools = NULL;
    FOR_EACH (claim, claims)
        take_number(&pools, *claim);
    FOR_EACH (claim, claims)
        while (!take_number(&pools, *claim))
            claim->number++;
    arrfree(claims);
    return pools;
}

static void put_settings(struct snapshot *snapshot)
{
    const char *settings = "";
    FOR_EACH (pool, snapshot->catalog->pools)
        if (pool->framework == FRAMEWORK_PYTORCH && pool->settings)
            settings = pool->settings;
    pickler_text(&snapshot->pickler, "allocator_settings");
    begin_dict(&snapshot->pickler);
    put_text(&snapshot->pickler, "PYTORCH_CUDA_ALLOC_CONF", settings);
    pickler_put(&snapshot->pickler, OPCODE_SET_ITEMS);
}

bool export_snapshot(struct trace *trace, FILE *out, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct snapshot snapshot = {.catalog = catalog};
    row_id *pools = snapshot_devices(catalog);
    FOR_EACH (pool, pools)
        arrput(snapshot.devices, (struct device){.pool = *pool});
    arrfree(pools);
    if (!snapshot.devices)
        return FAIL(error, "%s holds no GPU allocations, so a snapshot would be empty", trace_path(trace));
    struct pickler *pickler = &snapshot.pickler;
    pickler_start(pickler, out);
    begin_dict(pickler);
    begin_list(pickler, "device_traces");
    bool ok = true;
    FOR_EACH (device, snapshot.devices) {
        snapshot.device = device;
        pickler_put(pickler, OPCODE_LIST);
        if (ok && device->pool)
            ok = trace_scan(trace, catalog->pools[device->pool].gpu, visit, &snapshot, error);
        pickler_put(pickler, OPCODE_APPEND);
    }
    begin_list(pickler, "segments");
    FOR_EACH (device, snapshot.devices) {
        snapshot.device = device;
        put_final_state(&snapshot);
        block_map_free(&device->layout);
    }
    put_settings(&snapshot);
    pickler_put(pickler, OPCODE_SET_ITEMS);
    // Without its last byte, no reader takes part of a history for the whole.
    if (ok)
        pickler_put(pickler, OPCODE_STOP);
    pickler_free(pickler);
    arrfree(snapshot.devices);
    return ok;
}
