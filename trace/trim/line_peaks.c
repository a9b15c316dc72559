// Each source line has a peak of its own, and so has the number of each sort of handle. Checks and diffs
// compare those. They are too many to be moments, so only the allocations that make up each are kept.
#include "trace/trim/state.h"

struct crest_key {
    const char *name;
    int64_t number;
    row_id gpu, sort;
};

static struct crest_key key_of(const struct catalog *catalog, const struct site *site)
{
    const struct frame *frame = &catalog->frames[site->line];
    if (!site_requests(catalog, site))
        return (struct crest_key){site->kind == KIND_HANDLE ? site->library : NULL, site->kind, site->gpu,
                                  -1};
    return frame->file ? (struct crest_key){frame->file, frame->line, site->gpu, site->backward}
                       : (struct crest_key){frame->module, (int64_t)frame->offset, site->gpu, site->backward};
}

void line_peaks_start(struct line_peaks *line_peaks, const struct catalog *catalog)
{
    struct {
        struct crest_key key;
        size_t value;
    } *known = NULL;
    *line_peaks = (struct line_peaks){.sites = catalog->sites};
    FOR_EACH (site, catalog->sites) {
        struct crest_key key = key_of(catalog, site);
        if (hmgeti(known, key) < 0) {
            hmput(known, key, arrlenu(line_peaks->all));
            arrput(line_peaks->all, (struct line_peak){0});
        }
        arrput(line_peaks->of_site, hmget(known, key));
    }
    hmfree(known);
}

static struct line_peak *crest_of(const struct line_peaks *line_peaks, const struct allocation *block)
{
    return &line_peaks->all[line_peaks->of_site[block->site - line_peaks->sites]];
}

void line_peaks_follow(struct line_peaks *line_peaks, const struct event *event)
{
    struct line_peak *peak_of_line = crest_of(line_peaks, event->allocation);
    uint64_t amount = kind_is_handle(event->allocation->site->kind) ? 1 : event->size;
    if (event->type == EVENT_COMPLETE)
        peak_of_line->now -= amount;
    if (event->type == EVENT_ALLOCATE && (peak_of_line->now += amount) > peak_of_line->peak)
        *peak_of_line = (struct line_peak){peak_of_line->now, peak_of_line->now, event->number};
}

bool line_peaks_include(const struct line_peaks *line_peaks, const struct event *completion)
{
    int64_t peak = crest_of(line_peaks, completion->allocation)->event;
    return completion->allocation->event <= peak && peak < completion->number;
}

void line_peaks_free(struct line_peaks *line_peaks)
{
    arrfree(line_peaks->all);
    arrfree(line_peaks->of_site);
}
