#include "trace/follow/usage.h"

#include "lib/containers.h"
#include "lib/size.h"

// Where a site is tallied; -1 for nowhere.
struct usage_site {
    int32_t line, frame, kind;
};

struct usage_gpu {
    uint64_t now, peak, peaks;
};

struct tally_index {
    struct tally_key {
        const char *text;
        int64_t number;
        row_id gpu, backward;
    } key;
    int32_t value;
};

static int32_t tally_for(struct tally **tallies, struct tally_index **indexes, struct tally_key key,
                         const struct site *site)
{
    if (hmgeti(*indexes, key) < 0) {
        hmput(*indexes, key, (int32_t)arrlen(*tallies));
        arrput(*tallies, (struct tally){.site = site});
    }
    return hmget(*indexes, key);
}

static struct tally_key place_key(const struct catalog *catalog, const struct site *site, row_id place)
{
    const struct frame *frame = &catalog->frames[place];
    return (struct tally_key){frame->file ? frame->file : frame->module,
                              frame->file ? frame->line : (int64_t)frame->offset, site->gpu, site->backward};
}

static void list_tallies(struct usage *usage, const struct catalog *catalog)
{
    struct tally_index *lines = NULL, *frames = NULL, *kinds = NULL;
    FOR_EACH (site, catalog->sites) {
        bool requests = site_requests(catalog, site);
        row_id explaining = requests ? frame_explaining(catalog, site) : 0;
        struct tally_key line = place_key(catalog, site, site->line);
        struct tally_key frame = explaining ? place_key(catalog, site, explaining) : line;
        struct tally_key kind = {site->kind == KIND_HANDLE ? site->library : NULL, site->kind, site->gpu, 0};
        bool has_kind = (site->kind > KIND_REQUEST && site->kind < KIND_CONTEXT) || site_makes_handle(site);
        usage->sites[site - catalog->sites] = (struct usage_site){
            requests ? tally_for(&usage->lines, &lines, line, site) : -1,
            requests ? tally_for(&usage->frames, &frames, frame, site) : -1,
            has_kind ? tally_for(&usage->kinds, &kinds, kind, site) : -1,
        };
    }
    hmfree(lines);
    hmfree(frames);
    hmfree(kinds);
}

// A run may set millions of peaks, so a tally notes what it held at the last one only before it changes.
static void catch_up(struct tally *tally, const struct usage_gpu *gpu)
{
    if (tally->peaks_seen != gpu->peaks)
        tally->at_peak = tally->now.bytes;
    tally->peaks_seen = gpu->peaks;
}

static void count(struct tally *tally, const struct event *event, uint64_t site_bytes)
{
    if (event->type == EVENT_COMPLETE) {
        tally->now = (struct holding){tally->now.bytes - event->size, tally->now.count - 1};
        return;
    }
    tally->now = (struct holding){tally->now.bytes + event->size, tally->now.count + 1};
    if (kind_is_handle(event->site->kind) ? tally->now.count > tally->peak.count
                                          : tally->now.bytes > tally->peak.bytes)
        tally->peak_event = event->number;
    tally->peak =
        (struct holding){MAX(tally->peak.bytes, tally->now.bytes), MAX(tally->peak.count, tally->now.count)};
    tally->allocations++;
    if (site_bytes > tally->site_bytes) {
        tally->site = event->site;
        tally->site_bytes = site_bytes;
    }
}

static void count_dropped(struct usage *usage, struct usage_site tallied, uint64_t allocations)
{
    if (tallied.kind >= 0)
        usage->kinds[tallied.kind].allocations += allocations;
    if (tallied.line >= 0) {
        usage->lines[tallied.line].allocations += allocations;
        usage->frames[tallied.frame].allocations += allocations;
    }
}

static void follow_tallies(struct usage *usage, const struct event *event)
{
    const struct catalog *catalog = usage->catalog;
    const struct holding *holdings = usage->by_site;
    if (event->type == EVENT_DROPPED)
        count_dropped(usage, usage->sites[event->site - catalog->sites], event->address);
    if (!event->allocation || event->type == EVENT_FREE)
        return;
    ptrdiff_t id = event->allocation->site - catalog->sites;
    struct usage_site tallied = usage->sites[id];
    if (tallied.kind >= 0)
        count(&usage->kinds[tallied.kind], event,
              kind_is_handle(catalog->sites[id].kind) ? holdings[id].count : holdings[id].bytes);
    if (tallied.line < 0)
        return;
    struct usage_gpu *gpu = &usage->gpus[catalog->sites[id].gpu];
    catch_up(&usage->lines[tallied.line], gpu);
    count(&usage->lines[tallied.line], event, holdings[id].bytes);
    catch_up(&usage->frames[tallied.frame], gpu);
    count(&usage->frames[tallied.frame], event, holdings[id].bytes);
    gpu->now += event->type == EVENT_ALLOCATE ? event->size : -event->size;
    gpu->peaks += gpu->now > gpu->peak;
    gpu->peak = MAX(gpu->peak, gpu->now);
}

static bool follow(void *state, const struct event *event)
{
    struct usage *usage = state;
    holdings_follow(usage->by_site, usage->catalog, event);
    follow_tallies(usage, event);
    return true;
}

struct follower usage_start(struct usage *usage, const struct catalog *catalog)
{
    *usage = (struct usage){.catalog = catalog,
                            .by_site = holdings_create(catalog),
                            .sites = heap_zeroed(arrlenu(catalog->sites), sizeof *usage->sites),
                            .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *usage->gpus)};
    list_tallies(usage, catalog);
    return (struct follower){follow, usage, .skips = SKIPS_FREES};
}

void usage_finish(struct usage *usage)
{
    FOR_EACH (line, usage->lines)
        catch_up(line, &usage->gpus[line->site->gpu]);
    FOR_EACH (frame, usage->frames)
        catch_up(frame, &usage->gpus[frame->site->gpu]);
}

void usage_free(struct usage *usage)
{
    arrfree(usage->lines);
    arrfree(usage->frames);
    arrfree(usage->kinds);
    free(usage->by_site);
    free(usage->sites);
    free(usage->gpus);
}

static bool spans_peak(const struct tally *tallies, int32_t at, const struct event *completion)
{
    return at >= 0 && completion->allocation->event <= tallies[at].peak_event &&
           tallies[at].peak_event < completion->number;
}

bool usage_peak_includes(const struct usage *usage, const struct event *completion)
{
    struct usage_site tallied = usage->sites[completion->allocation->site - usage->catalog->sites];
    return spans_peak(usage->lines, tallied.line, completion) ||
           spans_peak(usage->frames, tallied.frame, completion) ||
           spans_peak(usage->kinds, tallied.kind, completion);
}
