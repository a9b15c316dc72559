#include "trace/collector/translate.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/log.h"
#include "trace/collector/packages.h"
#include "trace/model/julia.h"
#include "trace/model/lines.h"

#define RECENT_SITES 4096

// A spooled event, with what has been worked out about it.
struct incoming {
    const struct spool_event *spooled;
    const char *call, *text, *entry;
    int64_t time_us;
};

// Kinds that one call can free share a space.
static struct address_key place_of(const struct translator *translator, enum kind kind, uint64_t address)
{
    if ((kind >= KIND_PLAIN && kind <= KIND_GRAPH_NODE) || kind == KIND_IMPORTED)
        kind = KIND_PLAIN;
    else if (kind == KIND_IMPORTED_HANDLE)
        kind = KIND_PHYSICAL;
    return (struct address_key){.address = address, .process = translator->process, .space = (int32_t)kind};
}

// cuMemAlloc_v2 and cuMemAllocAsync_ptsz go by the names that programs call.
static const char *call_name(struct catalog *catalog, const char *symbol)
{
    if (!symbol)
        return NULL;
    char name[128] = "";
    text_append(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    return catalog_text(catalog, name);
}

// A new pool starts with the settings that its framework has for all GPUs.
static row_id pool_row(struct translator *translator, row_id gpu, enum framework_id framework,
                       int64_t time_us)
{
    struct writer *writer = translator->names.writer;
    ptrdiff_t known = arrlen(writer_catalog(writer)->pools);
    row_id pool = writer_pool(writer, gpu, framework);
    if (!frameworks[framework].shared_settings)
        return pool;
    for (size_t i = 0; pool == known && i < COUNT_OF(translator->settings); i++) {
        if (!translator->settings[i])
            continue;
        row_id site =
            writer_site(writer, (struct site){.process = translator->process, .gpu = gpu, .pool = pool});
        writer_event(writer, site,
                     (struct event){.type = i ? EVENT_SETTINGS_ASKED : EVENT_SETTINGS,
                                    .time_us = time_us,
                                    .text = translator->settings[i]});
    }
    return pool;
}

// The audit library names the entry point that was running. The stack does where that missed it: in a library
// that is linked statically or called without the PLT, and on a library's own threads.
static void find_library(struct translator *translator, const struct incoming *incoming, struct site *site)
{
    struct catalog *catalog = writer_catalog(translator->names.writer);
    const char *entry = incoming->entry;
    const struct library *library = library_of_symbol(entry);
    if (!library && site->native_stack && site->kind != KIND_REQUEST) {
        row_id node = stack_library_entry(catalog, site->native_stack, &library);
        entry = catalog->frames[catalog->stacks[node].frame].function;
    }
    site->library = library ? library->name : NULL;
    site->entry = library && library_of_symbol(entry) ? call_name(catalog, entry) : NULL;
}

static enum framework_id own_framework(const struct translator *translator)
{
    return process_runs_julia(writer_catalog(translator->names.writer), translator->process)
               ? FRAMEWORK_JULIA
               : FRAMEWORK_DRIVER;
}

static struct site site_of(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct writer *writer = translator->names.writer;
    struct site site = {
        .process = translator->process,
        .gpu = spooled->device >= 0 ? writer_gpu(writer, translator->process, spooled->device) : 0,
        .thread = spooled->thread,
        .stream = spooled->stream,
        .private_pool = spooled->pool && !incoming->call ? spooled->private_pool : 0,
        .kind = spooled->kind,
        .call = call_name(writer_catalog(writer), incoming->call),
        .stack = names_stack(&translator->names, spooled->stack),
        .native_stack = names_stack(&translator->names, spooled->native_stack),
        .forward_stack = names_stack(&translator->names, spooled->forward_stack),
        .backward = spooled->backward,
    };
    find_library(translator, incoming, &site);
    enum event_type type = spooled->record.type;
    bool takes = (type == EVENT_ALLOCATE || type == EVENT_FAILURE) && kind_fills_pools(site.kind);
    // A library's stream-ordered memory comes from the same pool as the program's.
    bool own =
        spooled->record.type == SPOOL_ASYNC_POOL || (takes && (!site.library || site.kind == KIND_ASYNC));
    if (site.gpu && (own || spooled->pool))
        site.pool = pool_row(translator, site.gpu, spooled->pool ? spooled->pool : own_framework(translator),
                             incoming->time_us);
    return site;
}

// Most events are requests from a site that has been seen before.
static row_id site_row(struct translator *translator, const struct incoming *incoming)
{
    if (incoming->call || incoming->entry)
        return writer_site(translator->names.writer, site_of(translator, incoming));
    if (!translator->recent_sites)
        translator->recent_sites = heap_zeroed(RECENT_SITES, sizeof *translator->recent_sites);
    struct spool_event key = *incoming->spooled;
    key.address = key.size = 0;
    key.time_us = 0;
    key.label = (struct spool_label){0};
    struct recent_site *recent =
        &translator->recent_sites[(key.stack ^ key.native_stack ^ key.forward_stack) % RECENT_SITES];
    if (!recent->site || memcmp(&recent->event, &key, sizeof key) != 0)
        *recent =
            (struct recent_site){key, writer_site(translator->names.writer, site_of(translator, incoming))};
    return recent->site;
}

// A pool's frees have stacks only with --access.
static row_id free_site(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    return spooled->stack || spooled->native_stack || spooled->forward_stack ||
                   frameworks[spooled->pool].frees_on_stream
               ? site_row(translator, incoming)
               : 0;
}

// Physical memory is freed with its last handle, but lasts until its last mapping goes too.
static void count_references(struct translator *translator, uint64_t handle, struct references change,
                             row_id site, int64_t time_us)
{
    ptrdiff_t at = hmgeti(translator->physical, handle);
    if (at < 0)
        return;
    struct references *count = &translator->physical[at].value;
    count->handles += change.handles;
    count->mappings += change.mappings;
    struct address_key place = place_of(translator, KIND_PHYSICAL, handle);
    if (count->handles <= 0 && count->mappings <= 0) {
        writer_release(translator->names.writer, place, site, time_us);
        (void)hmdel(translator->physical, handle);
    } else if (count->handles <= 0) {
        writer_free(translator->names.writer, place, site, time_us);
    }
}

struct address_key request_place(row_id process, enum framework_id pool, uint64_t address)
{
    return (struct address_key){address, process, KIND_REQUEST + KIND_COUNT * (int32_t)pool};
}

static struct address_key place_for(const struct translator *translator, const struct spool_event *spooled)
{
    if (spooled->kind == KIND_REQUEST)
        return request_place(translator->process, spooled->pool, spooled->address);
    struct address_key place = place_of(translator, spooled->kind, spooled->address);
    if (spooled->kind == KIND_HANDLE)
        place.space += KIND_COUNT * spooled->space;
    return place;
}

// Where a pool tells of no segments, they are the driver allocations made on its behalf.
static void take_segment(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct site site = site_of(translator, incoming);
    site.kind = KIND_NONE;
    row_id row = writer_site(translator->names.writer, site);
    hmput(translator->segments, spooled->address, row);
    writer_event(translator->names.writer, row,
                 (struct event){.type = EVENT_SEGMENT_ALLOCATE,
                                .time_us = incoming->time_us,
                                .address = spooled->address,
                                .size = spooled->size});
}

static void return_segment(struct translator *translator, const struct incoming *incoming,
                           struct address_key place)
{
    struct writer *writer = translator->names.writer;
    if ((place.space != KIND_PLAIN && place.space != KIND_MAPPING) ||
        hmgeti(translator->segments, place.address) < 0)
        return;
    row_id site = hmget(translator->segments, place.address);
    (void)hmdel(translator->segments, place.address);
    writer_event(writer, site,
                 (struct event){.type = EVENT_SEGMENT_FREE,
                                .time_us = incoming->time_us,
                                .address = place.address,
                                .size = writer_held(writer, place)});
    if (!incoming->spooled->in_request)
        writer_event(writer, site, (struct event){.type = EVENT_EMPTY_CACHE, .time_us = incoming->time_us});
}

static void allocate(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct address_key place = place_for(translator, spooled);
    struct names *names = &translator->names;
    row_id row = site_row(translator, incoming);
    writer_allocate(names->writer, place, row, incoming->time_us, spooled->size);
    if (spooled->label.operation)
        writer_describe(names->writer, place,
                        labeller_label(&translator->labeller, names, row, spooled->label),
                        names_part(names, spooled->label.shape).shape);
    if (place.space == KIND_PHYSICAL)
        hmput(translator->physical, spooled->address, (struct references){.handles = 1});
    else if (spooled->kind != KIND_REQUEST && spooled->context)
        hmput(translator->ties, place, spooled->context);
    if (spooled->kind == KIND_CONTEXT) {
        struct site site = site_of(translator, incoming);
        packages_record(translator->names.writer, &site);
    }
    if (spooled->is_segment)
        take_segment(translator, incoming);
    if (spooled->kind == KIND_MAPPING)
        count_references(translator, spooled->physical, (struct references){.mappings = 1}, 0,
                         incoming->time_us);
}

// One call can unmap a run of mappings.
static void unmap(struct translator *translator, const struct incoming *incoming, row_id site)
{
    const struct spool_event *spooled = incoming->spooled;
    struct address_key place = place_of(translator, KIND_MAPPING, spooled->address);
    for (uint64_t size; place.address - spooled->address < spooled->size &&
                        (size = writer_held(translator->names.writer, place));
         place.address += size) {
        return_segment(translator, incoming, place);
        writer_release(translator->names.writer, place, site, incoming->time_us);
        count_references(translator, hmget(translator->ties, place), (struct references){.mappings = -1},
                         site, incoming->time_us);
        (void)hmdel(translator->ties, place);
    }
}

static void free_memory(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct address_key place = place_for(translator, spooled);
    row_id site = free_site(translator, incoming);
    if (spooled->kind == KIND_REQUEST) {
        writer_free(translator->names.writer, place, site, incoming->time_us);
    } else if (spooled->kind == KIND_MAPPING) {
        unmap(translator, incoming, site);
    } else if (spooled->kind == KIND_PHYSICAL) {
        count_references(translator, spooled->address, (struct references){.handles = -1}, site,
                         incoming->time_us);
    } else {
        // What a host's stream-ordered pool gave is freed as a GPU's memory is. Unlike other pinned memory,
        // it has no context.
        struct address_key pinned = place_of(translator, KIND_PINNED, spooled->address);
        if (place.space == KIND_PLAIN && writer_held(translator->names.writer, pinned) &&
            hmgeti(translator->ties, pinned) < 0)
            place = pinned;
        return_segment(translator, incoming, place);
        writer_release(translator->names.writer, place, site, incoming->time_us);
        (void)hmdel(translator->ties, place);
    }
}

static void end_context(struct translator *translator, const struct incoming *incoming)
{
    for (ptrdiff_t i = hmlen(translator->ties) - 1; i >= 0; i--) {
        struct address_key place = translator->ties[i].key;
        if (place.space != KIND_MAPPING && translator->ties[i].value == incoming->spooled->context) {
            writer_release(translator->names.writer, place, 0, incoming->time_us);
            (void)hmdel(translator->ties, place);
        }
    }
}

static void resize_async_pool(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    uint64_t before = hmget(translator->async_pools, spooled->address);
    if (spooled->size == before)
        return;
    hmput(translator->async_pools, spooled->address, spooled->size);
    bool grew = spooled->size > before;
    writer_event(translator->names.writer, site_row(translator, incoming),
                 (struct event){.type = grew ? EVENT_SEGMENT_MAP : EVENT_SEGMENT_UNMAP,
                                .time_us = incoming->time_us,
                                .address = spooled->address,
                                .size = grew ? spooled->size - before : before - spooled->size});
}

static void describe_gpu(struct translator *translator, const struct incoming *incoming)
{
    struct catalog *catalog = writer_catalog(translator->names.writer);
    row_id id = writer_gpu(translator->names.writer, translator->process, incoming->spooled->device);
    catalog->gpus[id].name = catalog_text(catalog, incoming->call);
    catalog->gpus[id].uuid = catalog_text(catalog, incoming->text);
    catalog->gpus[id].total_bytes = MIN(incoming->spooled->size, SIZE_LARGEST);
}

static bool add_fact(struct translator *translator, const struct incoming *incoming)
{
    static const char *const kinds[] = {[SPOOL_FACT_ENVIRONMENT] = FACT_ENVIRONMENT,
                                        [SPOOL_FACT_DRIVER] = FACT_DRIVER,
                                        [SPOOL_FACT_LIBRARY] = FACT_LIBRARY,
                                        [SPOOL_FACT_PROCESS] = FACT_PROCESS};
    size_t kind = (uint32_t)incoming->spooled->status;
    if (kind >= COUNT_OF(kinds) || !incoming->call || !incoming->text)
        return false;
    writer_fact(translator->names.writer,
                (struct fact){translator->process, kinds[kind], incoming->call, incoming->text});
    return true;
}

static void pass_on(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct writer *writer = translator->names.writer;
    struct catalog *catalog = writer_catalog(writer);
    struct event event = {.type = spooled->record.type,
                          .time_us = incoming->time_us,
                          .address = spooled->address,
                          .size = spooled->size,
                          .free_bytes = spooled->free_bytes,
                          .status = spooled->status,
                          .text = incoming->text};
    struct site site = site_of(translator, incoming);
    if (event.type == EVENT_MEASUREMENT)
        event.text = symbols_plain_name(catalog, event.text);
    if (event.type == EVENT_WORK || event.type == EVENT_ACCESS || event.type == EVENT_CAPTURE)
        event.text = names_kernel(&translator->names, spooled->kernel);
    if (site.gpu || !frameworks[spooled->pool].shared_settings || incoming->call) {
        row_id row = writer_site(writer, site);
        event.label = labeller_label(&translator->labeller, &translator->names, row, spooled->label);
        event.shape = names_part(&translator->names, spooled->label.shape).shape;
        writer_event(writer, row, event);
        event.site = &catalog->sites[row];
        if (event.type == EVENT_RESCUE)
            rescue_lines_add(translator->rescues, catalog, &event);
        return;
    }
    if (event.type == EVENT_SETTINGS || event.type == EVENT_SETTINGS_ASKED)
        translator->settings[event.type == EVENT_SETTINGS_ASKED] = catalog_text(catalog, event.text);
    for (site.pool = 1; site.pool < arrlen(catalog->pools); site.pool++) {
        site.gpu = catalog->pools[site.pool].gpu;
        if (catalog->gpus[site.gpu].process == translator->process &&
            catalog->pools[site.pool].framework == spooled->pool)
            writer_event(writer, writer_site(writer, site), event);
    }
}

static bool translate(struct translator *translator, const struct spool_event *spooled,
                      const char *const texts[SPOOL_EVENT_TEXTS])
{
    struct writer *writer = translator->names.writer;
    const struct spool_record *record = &spooled->record;
    if (spooled->kind >= KIND_COUNT || spooled->pool >= FRAMEWORK_COUNT || spooled->time_us < 0)
        return false;
    struct incoming incoming = {spooled, texts[0], texts[1], texts[2],
                                MAX(spooled->time_us - writer_catalog(writer)->run.started_us, 0)};
    switch (record->type) {
    case EVENT_ALLOCATE:
        allocate(translator, &incoming);
        return true;
    case EVENT_FREE:
        free_memory(translator, &incoming);
        return true;
    case EVENT_COMPLETE:
        writer_release(writer, place_for(translator, spooled), free_site(translator, &incoming),
                       incoming.time_us);
        return true;
    case SPOOL_RETAIN:
        count_references(translator, spooled->address, (struct references){.handles = 1}, 0,
                         incoming.time_us);
        return true;
    case SPOOL_CONTEXT_END:
        end_context(translator, &incoming);
        return true;
    case SPOOL_ASYNC_POOL:
        resize_async_pool(translator, &incoming);
        return true;
    case SPOOL_OVERCOME:
        writer_overcome(writer, site_row(translator, &incoming));
        return true;
    case SPOOL_GPU:
        describe_gpu(translator, &incoming);
        return true;
    case SPOOL_FACT:
        return add_fact(translator, &incoming);
    case SPOOL_CLAIM ... SPOOL_HOLDER:
        return labeller_follow(&translator->labeller, &translator->names, translator->process, spooled,
                               incoming.call, incoming.text);
    case SPOOL_SOURCE:
        if (incoming.call && incoming.text)
            blamed_lines_offer(translator->lines, writer_catalog(writer), incoming.call, spooled->size,
                               incoming.text);
        return true;
    case SPOOL_NOTE:
        writer_note(writer, translator->process, spooled->status, "%s", incoming.text ? incoming.text : "");
        return true;
    default:
        if (record->type < EVENT_TYPE_COUNT)
            pass_on(translator, &incoming);
        return record->type < EVENT_TYPE_COUNT;
    }
}

bool translate_event(void *context, const struct spool_record *record)
{
    const char *texts[SPOOL_EVENT_TEXTS] = {0};
    struct translator *translator = context;
    if (record->type == SPOOL_MARK)
        return labeller_mark(&translator->names, translator->process, (const void *)record);
    if (record->type < SPOOL_BRIEF)
        return record_texts(record, sizeof(struct spool_event), texts, COUNT_OF(texts)) &&
               translate(context, (const void *)record, texts);
    const struct spool_brief *brief = (const void *)record;
    bool labelled = record->size == sizeof *brief + sizeof(struct spool_label);
    if (record->size != sizeof *brief && !labelled)
        return false;
    struct spool_event whole = {.record.type = record->type - SPOOL_BRIEF,
                                .time_us = brief->time_us,
                                .address = brief->address,
                                .size = brief->size,
                                .stream = brief->stream,
                                .forward_stack = brief->forward_stack,
                                .thread = brief->thread,
                                .device = brief->device,
                                .kind = KIND_REQUEST,
                                .pool = brief->pool,
                                .backward = brief->backward};
    *(brief->native_stack ? &whole.native_stack : &whole.stack) = brief->stack;
    if (labelled)
        whole.label = *(const struct spool_label *)(brief + 1);
    return translate(context, &whole, texts);
}

bool translate_unlabelled_event(void *translator, const struct spool_record *record)
{
    if (record->type >= SPOOL_BRIEF)
        return translate_event(translator, record);
    struct spool_event whole = {0};
    size_t before = offsetof(struct spool_event, label), size = sizeof whole - sizeof whole.label;
    const char *texts[SPOOL_EVENT_TEXTS];
    if (!record_texts(record, size, texts, COUNT_OF(texts)))
        return false;
    memcpy(&whole, record, before);
    memcpy((char *)&whole + before + sizeof whole.label, (const char *)record + before, size - before);
    return translate(translator, &whole, texts);
}

void translator_free(struct translator *translator)
{
    names_free(&translator->names);
    labeller_free(&translator->labeller);
    hmfree(translator->segments);
    hmfree(translator->ties);
    hmfree(translator->physical);
    hmfree(translator->async_pools);
    free(translator->recent_sites);
}
