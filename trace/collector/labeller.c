#include "trace/collector/labeller.h"

#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/lifetimes.h"

enum {
    SITES_A_HOLDER = 8
};

// A request keeps the firmest role that it is found to have: a saved weight is still a parameter.
static const int firmness[ROLE_COUNT] = {
    [ROLE_OTHER] = 0,           [ROLE_TEMPORARY] = 1, [ROLE_KV_CACHE] = 2,      [ROLE_ACTIVATION] = 3,
    [ROLE_INPUT] = 4,           [ROLE_WORKSPACE] = 5, [ROLE_COMMUNICATION] = 6, [ROLE_GRADIENT] = 7,
    [ROLE_OPTIMIZER_STATE] = 8, [ROLE_BUFFER] = 9,    [ROLE_PARAMETER] = 10,
};

// A walk knows only addresses. Where pools are stacked, the first that has one there is taken.
static struct allocation find(struct writer *writer, row_id process, uint64_t address,
                              struct address_key *place)
{
    struct allocation found = {0};
    for (enum framework_id pool = FRAMEWORK_NONE + 1; !found.site && pool < FRAMEWORK_COUNT; pool++) {
        *place = request_place(process, pool, address);
        found = writer_allocation(writer, *place);
    }
    return found;
}

static struct lesson lesson_for(struct writer *writer, row_id stack, struct label label)
{
    label.role = ROLE_OTHER;
    label.name = NULL;
    return (struct lesson){stack, writer_label(writer, label)};
}

// The lesson that something is kept only takes back that it is temporary.
static void apply(struct label *label, enum tensor_role role, bool lesson)
{
    if (firmness[role] > firmness[label->role] || (lesson && label->role == ROLE_TEMPORARY))
        label->role = role;
}

static void set_module(struct label *label, struct names *names, spool_id module)
{
    struct label_part part = names_part(names, module);
    if (part.first) {
        label->module = part.first;
        label->module_class = part.second;
    }
}

row_id labeller_label(struct labeller *labeller, struct names *names, row_id site, struct spool_label spooled)
{
    if (!spooled.operation)
        return 0;
    struct label_part operation = names_part(names, spooled.operation);
    struct label label = {.role = operation.role, .operation = operation.first};
    // All modules share that workspace, whichever came first.
    if (!text_equal(label.operation, OPERATION_CUBLAS))
        set_module(&label, names, spooled.module);
    row_id stack = writer_catalog(names->writer)->sites[site].stack;
    if (hmlen(labeller->lessons) && stack) {
        ptrdiff_t at = hmgeti(labeller->lessons, lesson_for(names->writer, stack, label));
        if (at >= 0)
            apply(&label, labeller->lessons[at].value, true);
    }
    return writer_label(names->writer, label);
}

bool labeller_mark(struct names *names, row_id process, const struct spool_mark *mark)
{
    if (mark->record.size != sizeof *mark || mark->role >= ROLE_COUNT)
        return false;
    struct address_key place;
    struct allocation found = find(names->writer, process, mark->address, &place);
    struct label label = writer_catalog(names->writer)->labels[found.label];
    if (found.site && firmness[mark->role] > firmness[label.role]) {
        label.role = (int64_t)mark->role;
        writer_describe(names->writer, place, writer_label(names->writer, label), found.shape);
    }
    return true;
}

static void claim(struct labeller *labeller, struct names *names, row_id process,
                  const struct spool_event *event, const char *name)
{
    struct address_key place;
    struct allocation found = find(names->writer, process, event->address, &place);
    struct label label = writer_catalog(names->writer)->labels[found.label];
    enum tensor_role role = event->status;
    bool lesson = event->record.type == SPOOL_LESSON;
    // What one module made is no input, though it be given to the next.
    if (!found.site || (role == ROLE_INPUT && label.module) ||
        (lesson && role == ROLE_OTHER && label.role != ROLE_TEMPORARY))
        return;
    if (lesson) {
        struct lesson key = lesson_for(names->writer, found.site->stack, label);
        if (firmness[role] >= firmness[hmget(labeller->lessons, key)])
            hmput(labeller->lessons, key, role);
    }
    apply(&label, role, lesson);
    set_module(&label, names, event->label.module);
    label.name = name ? name : label.name;
    writer_describe(names->writer, place, writer_label(names->writer, label), found.shape);
}

static void hold(struct labeller *labeller, struct names *names, row_id process,
                 const struct spool_event *event)
{
    struct address_key place;
    struct allocation found = find(names->writer, process, event->address, &place);
    if (!found.site || !found.site->pool)
        return;
    found.shape = found.shape ? found.shape : names_part(names, event->label.shape).shape;
    writer_describe(names->writer, place, found.label, found.shape);
    arrput(labeller->held,
           ((struct held_tensor){.pool = found.site->pool,
                                 .site = (row_id)(found.site - writer_catalog(names->writer)->sites),
                                 .label = found.label,
                                 .shape = found.shape,
                                 .bytes = found.size,
                                 .shown_bytes = MIN(event->size, found.size)}));
}

static int compare_held(const void *left, const void *right)
{
    const struct held_tensor *a = left, *b = right;
    return a->pool != b->pool   ? COMPARE(a->pool, b->pool)
           : a->site != b->site ? COMPARE(a->site, b->site)
                                : COMPARE(b->bytes, a->bytes);
}

static int compare_sites(const void *left, const void *right)
{
    const struct holder_site *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->site, b->site);
}

// Adds the holder for the first tensor's pool, and returns the first tensor of the next pool.
static const struct held_tensor *add_holder(struct catalog *catalog, struct holder_chain holder,
                                            const struct held_tensor *held, const struct held_tensor *end)
{
    struct holder_site *sites = NULL;
    for (holder.pool = held->pool; held < end && held->pool == holder.pool; held++) {
        if (!sites || arrlast(sites).site != held->site)
            arrput(sites, ((struct holder_site){(row_id)arrlen(catalog->holders), held->site, held->label,
                                                held->shape}));
        arrlast(sites).bytes = MIN(arrlast(sites).bytes + held->bytes, SIZE_LARGEST);
        arrlast(sites).tensors++;
        holder.bytes = MIN(holder.bytes + held->bytes, SIZE_LARGEST);
        holder.shown_bytes = MIN(holder.shown_bytes + held->shown_bytes, SIZE_LARGEST);
        holder.tensors++;
    }
    arrput(catalog->holders, holder);
    ARRAY_SORT(sites, compare_sites);
    for (ptrdiff_t i = 0; i < MIN(arrlen(sites), SITES_A_HOLDER); i++)
        arrput(catalog->holder_sites, sites[i]);
    arrfree(sites);
    return held;
}

static void end_holder(struct labeller *labeller, struct catalog *catalog, struct holder_chain holder)
{
    ARRAY_SORT(labeller->held, compare_held);
    for (const struct held_tensor *held = labeller->held;
         held && held < labeller->held + arrlen(labeller->held);)
        held = add_holder(catalog, holder, held, labeller->held + arrlen(labeller->held));
    ARRAY_CLEAR(labeller->held);
}

bool labeller_follow(struct labeller *labeller, struct names *names, row_id process,
                     const struct spool_event *event, const char *call, const char *text)
{
    struct catalog *catalog = writer_catalog(names->writer);
    uint32_t status = (uint32_t)event->status;
    switch (event->record.type) {
    case SPOOL_WALK:
        if (status >= WALK_REASON_COUNT)
            return false;
        labeller->walk = (row_id)arrlen(catalog->walks);
        arrput(catalog->walks, ((struct walk){process, status, catalog->run.last_event}));
        ARRAY_CLEAR(labeller->held);
        return true;
    case SPOOL_HELD:
        hold(labeller, names, process, event);
        return true;
    case SPOOL_HOLDER:
        if (status >= HOLDER_KIND_COUNT || !labeller->walk || !call)
            return false;
        end_holder(labeller, catalog,
                   (struct holder_chain){.walk = labeller->walk,
                                         .kind = status,
                                         .name = catalog_text(catalog, call),
                                         .scope = catalog_text(catalog, text),
                                         .in_library = names_in_library(names, event->address)});
        return true;
    default:
        if (status < ROLE_COUNT)
            claim(labeller, names, process, event, text);
        return status < ROLE_COUNT;
    }
}

void labeller_keep(struct labeller *labeller, struct resume_state *resume)
{
    SERIALIZE_MAP(resume, labeller->lessons);
    SERIALIZE(resume, labeller->walk);
    SERIALIZE_ARRAY(resume, labeller->held);
    const struct catalog *catalog = resume->catalog;
    resume->damaged |= (size_t)labeller->walk >= arrlenu(catalog->walks);
    for (ptrdiff_t i = 0; i < hmlen(labeller->lessons); i++)
        resume->damaged |= (uint64_t)labeller->lessons[i].value >= ROLE_COUNT;
}

void labeller_free(struct labeller *labeller)
{
    hmfree(labeller->lessons);
    arrfree(labeller->held);
}
