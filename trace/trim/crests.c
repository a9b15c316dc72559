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

void crests_start(struct crests *crests, const struct catalog *catalog)
{
    struct {
        struct crest_key key;
        size_t value;
    } *known = NULL;
    *crests = (struct crests){.sites = catalog->sites};
    FOR_EACH (site, catalog->sites) {
        struct crest_key key = key_of(catalog, site);
        if (hmgeti(known, key) < 0) {
            hmput(known, key, arrlenu(crests->all));
            arrput(crests->all, (struct crest){0});
        }
        arrput(crests->of_site, hmget(known, key));
    }
    hmfree(known);
}

static struct crest *crest_of(const struct crests *crests, const struct allocation *block)
{
    return &crests->all[crests->of_site[block->site - crests->sites]];
}

void crests_follow(struct crests *crests, const struct event *event)
{
    struct crest *crest = crest_of(crests, event->allocation);
    uint64_t amount = kind_is_handle(event->allocation->site->kind) ? 1 : event->size;
    if (event->type == EVENT_COMPLETE)
        crest->now -= amount;
    if (event->type == EVENT_ALLOCATE && (crest->now += amount) > crest->peak)
        *crest = (struct crest){crest->now, crest->now, event->number};
}

bool crests_include(const struct crests *crests, const struct event *completion)
{
    int64_t peak = crest_of(crests, completion->allocation)->event;
    return completion->allocation->event <= peak && peak < completion->number;
}

void crests_free(struct crests *crests)
{
    arrfree(crests->all);
    arrfree(crests->of_site);
}
