#include "report/analysis/contents.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"

enum {
    MOST_TENSORS = 50
};

struct taking {
    struct contents *contents;
    struct tensor_group *groups; // a hash map
    struct {
        const char *key; // the catalog has one copy of each text
        ptrdiff_t value;
    } * module_places;
};

struct taker {
    const struct catalog *catalog;
    const struct module_names *names;
    struct follower roles;
    struct taking **by_gpu;
    int64_t last_event; // that can tell anything
};

static int compare_tensors(const struct allocation *a, const struct allocation *b)
{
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

static int compare_groups(const void *left, const void *right)
{
    const struct tensor_group *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->site, b->site);
}

static void add_to_module(struct taking *taking, const struct label *label, uint64_t size)
{
    struct contents *contents = taking->contents;
    if (hmgeti(taking->module_places, label->module) < 0) {
        hmput(taking->module_places, label->module, arrlen(contents->modules));
        arrput(contents->modules, ((struct module_bytes){label->module, label->module_class}));
    }
    struct module_bytes *module = &contents->modules[hmget(taking->module_places, label->module)];
    module->bytes += size;
    module->roles[label->role] += size;
}

static void keep_if_large(struct contents *contents, const struct allocation *tensor)
{
    size_t at = arrlenu(contents->tensors);
    while (at && compare_tensors(tensor, &contents->tensors[at - 1]) < 0)
        at--;
    if (at < MOST_TENSORS)
        arrins(contents->tensors, at, *tensor);
    if (arrlen(contents->tensors) > MOST_TENSORS)
        arrsetlen(contents->tensors, MOST_TENSORS);
}

static void add(const struct taker *taker, struct taking *taking, const struct judged_request *request)
{
    struct contents *contents = taking->contents;
    const struct allocation *tensor = &request->allocation;
    keep_if_large(contents, tensor);
    if (taker->catalog->labels[tensor->label].module)
        add_to_module(taking, &taker->catalog->labels[tensor->label], tensor->size);
    if (request->role != ROLE_WORKSPACE) {
        uint64_t before = hmget(contents->sites, tensor->site);
        hmput(contents->sites, tensor->site, before + tensor->size);
    }
    contents->bytes += tensor->size;
    contents->roles[request->role] += tensor->size;
    contents->labelled |= tensor->label != 0;
    contents->inferred |= !tensor->label && request->role != ROLE_OTHER;
    contents->of_ggml |= tensor->site->kind != KIND_REQUEST && !tensor->label && request->role != ROLE_OTHER;
    const char *module = taker->names->by_label[tensor->label];
    struct tensor_likeness key = {module, taker->catalog->labels[tensor->label].operation, request->role,
                                  tensor->shape, module ? 0 : tensor->site->line};
    if (hmgeti(taking->groups, key) < 0)
        hmputs(taking->groups, ((struct tensor_group){key, tensor->site}));
    struct tensor_group *group = hmgetp(taking->groups, key);
    group->bytes += tensor->size;
    group->count++;
}

static void hear(void *state, const struct judged_request *request)
{
    const struct taker *taker = state;
    const struct site *site = request->allocation.site;
    FOR_EACH (taking, taker->by_gpu[site->gpu]) {
        const struct contents *contents = taking->contents;
        if (request->allocation.event <= contents->event && contents->event < request->end &&
            (contents->pool ? site->pool == contents->pool : catalog_pool_counts(taker->catalog, site->pool)))
            add(taker, taking, request);
    }
}

static void finish(const struct catalog *catalog, struct taking *taking)
{
    struct contents *contents = taking->contents;
    for (ptrdiff_t i = 0; i < hmlen(taking->groups); i++)
        arrput(contents->groups, taking->groups[i]);
    hmfree(taking->groups);
    ARRAY_SORT(contents->groups, compare_groups);
    hmfree(taking->module_places);
    ARRAY_SORT(contents->modules, compare_modules);
    row_id walk = catalog_walk_near(catalog, catalog->gpus[contents->gpu].process, contents->event);
    FOR_EACH (holder, catalog->holders)
        if (holder->walk == walk && holder->pool == contents->pool)
            arrput(contents->holders, holder);
    ARRAY_SORT(contents->holders, compare_holders);
}

static bool follow(void *state, const struct event *event)
{
    struct taker *taker = state;
    return event->number <= taker->last_event && taker->roles.follow(taker->roles.state, event);
}

struct follower contents_start(const struct call_tree *tree, const struct module_names *names,
                               struct contents **wanted)
{
    struct taker *taker = HEAP_NEW(struct taker);
    *taker = (struct taker){tree->catalog, names, roles_start(tree, hear, taker),
                            heap_zeroed(arrlenu(tree->catalog->gpus), sizeof *taker->by_gpu),
                            roles_are_inferred(tree->catalog) ? INT64_MAX : 0};
    FOR_EACH (contents, wanted) {
        arrput(taker->by_gpu[(*contents)->gpu], (struct taking){*contents});
        taker->last_event = MAX(taker->last_event, (*contents)->event);
    }
    return (struct follower){follow, taker, .skips = SKIPS_FREES};
}

void contents_finish(struct follower follower)
{
    struct taker *taker = follower.state;
    roles_finish(taker->roles);
    for (size_t gpu = 0; gpu < arrlenu(taker->catalog->gpus); gpu++) {
        FOR_EACH (taking, taker->by_gpu[gpu])
            finish(taker->catalog, taking);
        arrfree(taker->by_gpu[gpu]);
    }
    free(taker->by_gpu);
    free(taker);
}

bool contents_has_roles(const struct contents *contents)
{
    return contents->roles[ROLE_OTHER] < contents->bytes;
}

static int compare_parts(const void *left, const void *right)
{
    const struct contents_part *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : strcmp(a->name ? a->name : "", b->name ? b->name : "");
}

struct contents_part *contents_split(const struct contents *contents, enum contents_split by,
                                     enum tensor_role only)
{
    struct contents_part *parts = NULL;
    struct {
        const char *key;
        struct contents_part value;
    } *sums = NULL;
    FOR_EACH (group, contents->groups) {
        if (only != ROLE_COUNT && only != group->key.role)
            continue;
        const char *name = by == SPLIT_ROLE     ? role_name(group->key.role)
                           : by == SPLIT_MODULE ? group->key.module
                                                : group->key.operation;
        struct contents_part sum = hmget(sums, name);
        hmput(sums, name, ((struct contents_part){name, sum.bytes + group->bytes}));
    }
    for (ptrdiff_t i = 0; i < hmlen(sums); i++)
        arrput(parts, sums[i].value);
    hmfree(sums);
    ARRAY_SORT(parts, compare_parts);
    return parts;
}

void contents_free(struct contents *contents)
{
    arrfree(contents->modules);
    arrfree(contents->groups);
    arrfree(contents->tensors);
    hmfree(contents->sites);
    arrfree(contents->holders);
}
