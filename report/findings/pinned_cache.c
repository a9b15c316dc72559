// PyTorch caches pinned host memory by size class, and gives none back. Blocks of one class never serve
// another.
#include "report/findings/verdict.h"

#define WORTHWHILE GIB

enum {
    // A program with few blocks, or of few sizes, has a few staging buffers that it means to keep.
    FEWEST_BLOCKS = 16,
    FEWEST_CLASSES = 3,
};

struct pinned_cache {
    const struct catalog *catalog;
    struct holding taken;
    uint64_t classes; // each is a power of two
    uint64_t by_class[64];
    const struct site *largest;
};

static bool follow(void *evidence, const struct event *event)
{
    struct pinned_cache *cache = evidence;
    const struct site *site = event_allocation_site(event);
    if (!event->allocation || event->type == EVENT_FREE || event->size < MIB ||
        !site_pins_for_pytorch(cache->catalog, site, event->size))
        return true;
    uint64_t *class = &cache->by_class[__builtin_ctzll(event->size)];
    *class += event->type == EVENT_ALLOCATE ? event->size : -event->size;
    struct pinned_cache now = {0};
    for (int bit = 0; bit < 64; bit++) {
        now.taken = (struct holding){now.taken.bytes + cache->by_class[bit],
                                     now.taken.count + (cache->by_class[bit] >> bit)};
        now.classes += cache->by_class[bit] != 0;
    }
    if (now.taken.bytes > cache->taken.bytes) {
        cache->taken = now.taken;
        cache->classes = now.classes;
        cache->largest = site;
    }
    return true;
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    const struct kind_peaks *kinds = context->report->peaks.kinds;
    ((struct pinned_cache *)evidence)->catalog = context->catalog;
    return (struct follower){
        kinds[KIND_PINNED].live.value + kinds[KIND_REGISTERED].live.value >= WORTHWHILE ? follow : NULL,
        evidence};
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct pinned_cache *cache = evidence;
    if (cache->taken.bytes < WORTHWHILE || cache->taken.count < FEWEST_BLOCKS ||
        cache->classes < FEWEST_CLASSES)
        return true;
    struct finding *finding =
        finding_add(context, SEVERITY_WARNING, cache->largest, cache->taken.bytes,
                    "PyTorch's cache of pinned host memory grew to %s%s, in %s blocks of %s sizes",
                    size_text(cache->taken.bytes).text, site_suffix(context->catalog, cache->largest).text,
                    count_text(cache->taken.count).text, count_text(cache->classes).text);
    FINDING_SAY(
        finding->evidence,
        "It rounds each block up to a power of two, reuses it only for that size, and keeps it after its tensor is freed.");
    remedies_for(TROUBLE_PINNED_CACHE, context->catalog, cache->largest, &finding->fixes);
    return true;
}

const struct finding_kind pinned_cache_finding = {"pinned-cache", sizeof(struct pinned_cache), watch, NULL,
                                                  detect};
