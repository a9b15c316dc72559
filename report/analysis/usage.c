#include "report/analysis/usage.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "report/analysis/moment.h"

// Where a site is tallied; -1 for nowhere.
struct usage_site {
    int32_t line, kind;
};

struct usage_gpu {
    uint64_t now, peak, peaks;
};

struct place {
    struct place_key {
        const char *text;
        int64_t number;
        row_id gpu, backward;
    } key;
    int32_t value;
};

static int32_t tally_for(struct tally **tallies, struct place **places, struct place_key key,
                         const struct site *site)
{
    if (hmgeti(*places, key) < 0) {
        hmput(*places, key, (int32_t)arrlen(*tallies));
        arrput(*tallies, (struct tally){.site = site});
    }
    return hmget(*places, key);
}

void usage_start(struct usage *usage, const struct catalog *catalog)
{
    *usage = (struct usage){.sites = heap_zeroed(arrlenu(catalog->sites), sizeof *usage->sites),
                            .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *usage->gpus)};
    struct place *lines = NULL, *kinds = NULL;
    FOR_EACH (site, catalog->sites) {
        const struct frame *frame = &catalog->frames[site->line];
        struct place_key line = {frame->file ? frame->file : frame->module,
                                 frame->file ? frame->line : (int64_t)frame->offset, site->gpu,
                                 site->backward};
        struct place_key kind = {site->kind == KIND_HANDLE ? site->library : NULL, site->kind, site->gpu, 0};
        bool has_kind = (site->kind > KIND_REQUEST && site->kind < KIND_CONTEXT) || site_makes_handle(site);
        usage->sites[site - catalog->sites] = (struct usage_site){
            site_requests(catalog, site) ? tally_for(&usage->lines, &lines, line, site) : -1,
            has_kind ? tally_for(&usage->kinds, &kinds, kind, site) : -1,
        };
    }
    hmfree(lines);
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
    tally->peak =
        (struct holding){MAX(tally->peak.bytes, tally->now.bytes), MAX(tally->peak.count, tally->now.count)};
    tally->allocations++;
    if (site_bytes > tally->site_bytes) {
        tally->site = event->site;
        tally->site_bytes = site_bytes;
    }
}

static void count_dropped(struct usage *usage, struct usage_site place, uint64_t allocations)
{
    if (place.kind >= 0)
        usage->kinds[place.kind].allocations += allocations;
    if (place.line >= 0)
        usage->lines[place.line].allocations += allocations;
}

void usage_follow(struct usage *usage, const struct catalog *catalog, const struct holding *holdings,
                  const struct event *event)
{
    if (event->type == EVENT_DROPPED)
        count_dropped(usage, usage->sites[event->site - catalog->sites], event->address);
    if (!event->allocation || event->type == EVENT_FREE)
        return;
    ptrdiff_t id = event->allocation->site - catalog->sites;
    struct usage_site place = usage->sites[id];
    if (place.kind >= 0)
        count(&usage->kinds[place.kind], event,
              kind_is_handle(catalog->sites[id].kind) ? holdings[id].count : holdings[id].bytes);
    if (place.line < 0)
        return;
    struct usage_gpu *gpu = &usage->gpus[catalog->sites[id].gpu];
    catch_up(&usage->lines[place.line], gpu);
    count(&usage->lines[place.line], event, holdings[id].bytes);
    gpu->now += event->type == EVENT_ALLOCATE ? event->size : -event->size;
    gpu->peaks += gpu->now > gpu->peak;
    gpu->peak = MAX(gpu->peak, gpu->now);
}

void usage_finish(struct usage *usage)
{
    FOR_EACH (line, usage->lines)
        catch_up(line, &usage->gpus[line->site->gpu]);
    free(usage->sites);
    free(usage->gpus);
}

void usage_free(struct usage *usage)
{
    arrfree(usage->lines);
    arrfree(usage->kinds);
}
