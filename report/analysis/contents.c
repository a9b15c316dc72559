#include "report/analysis/contents.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"

enum {
    MOST_TENSORS = 50
};

struct taker {
    const struct catalog *catalog;
    struct contents **wanted; // the next one last
    struct allocation *live;  // by slot, with no site where it is vacant
};

static int latest_first(const void *a, const void *b)
{
    return COMPARE((*(struct contents *const *)b)->event, (*(struct contents *const *)a)->event);
}

static int compare_tensors(const void *left, const void *right)
{
    const struct allocation *a = left, *b = right;
    return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a->event, b->event);
}

static int compare_modules(const void *left, const void *right)
{
    const struct module_bytes *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->path, b->path);
}

static int compare_holders(const void *left, const void *right)
{
    const struct holder_chain *a = *(const struct holder_chain *const *)left,
                              *b = *(const struct holder_chain *const *)right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a, b);
}

static void sum_labels(struct contents *contents, const struct catalog *catalog)
{
    struct {
        const char *key; // the catalog has one copy of each text
        ptrdiff_t value;
    } *places = NULL;
    FOR_EACH (tensor, contents->tensors) {
        const struct label *label = &catalog->labels[tensor->label];
        contents->roles[label->role] += tensor->size;
        if (!label->module)
            continue;
        if (hmgeti(places, label->module) < 0) {
            hmput(places, label->module, arrlen(contents->modules));
            arrput(contents->modules, ((struct module_bytes){label->module, label->module_class}));
        }
        struct module_bytes *module = &contents->modules[hmget(places, label->module)];
        module->bytes += tensor->size;
        module->roles[label->role] += tensor->size;
    }
    hmfree(places);
    ARRAY_SORT(contents->modules, compare_modules);
}

static void take(const struct taker *taker, struct contents *contents)
{
    const struct catalog *catalog = taker->catalog;
    FOR_EACH (tensor, taker->live)
        if (tensor->site && tensor->site->pool == contents->pool)
            arrput(contents->tensors, *tensor);
    sum_labels(contents, catalog);
    ARRAY_SORT(contents->tensors, compare_tensors);
    if (arrlen(contents->tensors) > MOST_TENSORS)
        arrsetlen(contents->tensors, MOST_TENSORS);
    row_id walk = catalog_walk_near(catalog, catalog->gpus[catalog->pools[contents->pool].gpu].process,
                                    contents->event);
    FOR_EACH (holder, catalog->holders)
        if (holder->walk == walk && holder->pool == contents->pool)
            arrput(contents->holders, holder);
    ARRAY_SORT(contents->holders, compare_holders);
}

// A request's free and its completion may share a number, so a moment is over only when a later event comes.
static bool follow(void *state, const struct event *event)
{
    struct taker *taker = state;
    while (arrlen(taker->wanted) && arrlast(taker->wanted)->event < event->number)
        take(taker, arrpop(taker->wanted));
    const struct allocation *allocation = event->allocation;
    if (allocation && event->type != EVENT_FREE && site_requests(taker->catalog, allocation->site)) {
        while (arrlenu(taker->live) <= allocation->slot)
            arrput(taker->live, (struct allocation){0});
        taker->live[allocation->slot] = event->type == EVENT_ALLOCATE ? *allocation : (struct allocation){0};
    }
    return arrlen(taker->wanted);
}

struct follower contents_start(const struct catalog *catalog, struct contents **wanted)
{
    struct taker *taker = HEAP_NEW(struct taker);
    taker->catalog = catalog;
    FOR_EACH (contents, wanted)
        arrput(taker->wanted, *contents);
    ARRAY_SORT(taker->wanted, latest_first);
    return (struct follower){follow, taker};
}

void contents_finish(struct follower follower)
{
    struct taker *taker = follower.state;
    FOR_EACH (contents, taker->wanted)
        take(taker, *contents);
    arrfree(taker->wanted);
    arrfree(taker->live);
    free(taker);
}

void contents_free(struct contents *contents)
{
    arrfree(contents->modules);
    arrfree(contents->tensors);
    arrfree(contents->holders);
}
