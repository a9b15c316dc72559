#include "report/render/html/tags.h"

#include "lib/containers.h"
#include "lib/size.h"

struct module_use {
    const char *key;
    uint64_t bytes, peak_bytes;
    int32_t number; // in "modules"
};

static void hear_role(void *state, const struct judged_request *request)
{
    struct tags *tags = state;
    while (arrlenu(tags->inferred) <= request->ordinal)
        arrput(tags->inferred, ROLE_OTHER);
    tags->inferred[request->ordinal] = (uint8_t)request->role;
    tags->known |= request->role != ROLE_OTHER;
}

static bool weigh_module(void *state, const struct event *event)
{
    struct tags *tags = state;
    const struct allocation *request = event->allocation;
    const char *name = request ? tags->page->report->module_names.by_label[request->label] : NULL;
    if (!name || event->type == EVENT_FREE || tags->page->view_of[request->site->gpu] < 0)
        return true;
    if (hmgeti(tags->modules, name) < 0)
        hmputs(tags->modules, (struct module_use){name});
    struct module_use *module = hmgetp(tags->modules, name);
    module->bytes += event->type == EVENT_ALLOCATE ? event->size : -event->size;
    module->peak_bytes = MAX(module->peak_bytes, module->bytes);
    return true;
}

static int highest_first(const void *a, const void *b)
{
    const struct module_use *one = *(struct module_use *const *)a, *two = *(struct module_use *const *)b;
    return one->peak_bytes != two->peak_bytes ? COMPARE(two->peak_bytes, one->peak_bytes) : COMPARE(one, two);
}

// "modules" has their names. The first are the bands, and all that find no room are MOST_MODULES.
static void number_modules(struct module_use *modules, struct page *page)
{
    cJSON *names = cJSON_AddArrayToObject(page->data, "modules");
    struct module_use **order = NULL;
    for (ptrdiff_t i = 0; i < hmlen(modules); i++)
        arrput(order, &modules[i]);
    ARRAY_SORT(order, highest_first);
    FOR_EACH (module, order) {
        (*module)->number = (int32_t)MIN(module - order, MOST_MODULES);
        if ((*module)->number < MOST_MODULES)
            cJSON_AddItemToArray(names, cJSON_CreateNumber(page_text(page, (*module)->key)));
    }
    arrfree(order);
}

// A row of "tags" is its role and its module, or -1 for none.
static int32_t add_tag(struct tags *tags, cJSON *rows, enum tensor_role role, int32_t module)
{
    PAGE_ROW(rows, role, module);
    arrput(tags->all, ((struct tag){role, module < MOST_BANDS ? module + 1 : 0}));
    return (int32_t)arrlen(tags->all) - 1;
}

static void list_tags(struct tags *tags, struct page *page, struct module_use *modules)
{
    cJSON *rows = cJSON_AddArrayToObject(page->data, "tags"),
          *roles = cJSON_AddArrayToObject(page->data, "roles");
    for (enum tensor_role role = 0; tags->known && role < ROLE_COUNT; role++) {
        cJSON_AddItemToArray(roles, cJSON_CreateString(role_name(role)));
        add_tag(tags, rows, role, -1);
    }
    int32_t numbers[MOST_MODULES + 1][ROLE_COUNT] = {0};
    FOR_EACH (label, page->catalog->labels) {
        const char *name = page->report->module_names.by_label[label - page->catalog->labels];
        int32_t module = hmgeti(modules, name) < 0 ? -1 : hmgets(modules, name).number;
        if (module >= 0 && !numbers[module][label->role])
            numbers[module][label->role] = add_tag(tags, rows, label->role, module);
        arrput(tags->by_label, module < 0 ? (int32_t)label->role : numbers[module][label->role]);
    }
}

struct follower tags_start(struct tags *tags, const struct page *page)
{
    *tags = (struct tags){.page = page, .known = catalog_has_labels(page->catalog)};
    hmdefaults(tags->modules, (struct module_use){0});
    if (roles_are_inferred(page->catalog))
        return tags->roles = roles_start(page->report->tree, hear_role, tags);
    return (struct follower){tags->known ? weigh_module : NULL, tags};
}

void tags_choose(struct tags *tags, struct page *page)
{
    if (tags->roles.follow)
        roles_finish(tags->roles);
    cJSON_AddBoolToObject(page->data, "roles_inferred", tags->roles.follow != NULL);
    number_modules(tags->modules, page);
    list_tags(tags, page, tags->modules);
    hmfree(tags->modules);
}

int32_t tag_of(const struct tags *tags, const struct allocation *request, uint64_t ordinal)
{
    return ordinal < arrlenu(tags->inferred) ? tags->inferred[ordinal] : tags->by_label[request->label];
}

void tags_free(struct tags *tags)
{
    arrfree(tags->all);
    arrfree(tags->by_label);
    arrfree(tags->inferred);
}
