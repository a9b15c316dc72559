#include "trace/collector/lifetimes.h"

#include "lib/containers.h"
#include "trace/collector/packages.h"

// Kinds that one call can free share a space.
static struct address_key place_of(const struct translator *translator, enum kind kind, uint64_t address)
{
    if ((kind >= KIND_PLAIN && kind <= KIND_GRAPH_NODE) || kind == KIND_IMPORTED)
        kind = KIND_PLAIN;
    else if (kind == KIND_IMPORTED_HANDLE)
        kind = KIND_PHYSICAL;
    return (struct address_key){.address = address, .process = translator->process, .space = (int32_t)kind};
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
    struct site site = incoming_site(translator, incoming);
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

void lifetimes_begin(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct address_key place = place_for(translator, spooled);
    struct names *names = &translator->names;
    row_id row = incoming_site_row(translator, incoming);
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
        struct site site = incoming_site(translator, incoming);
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

void lifetimes_end(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    struct address_key place = place_for(translator, spooled);
    row_id site = incoming_free_site(translator, incoming);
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

void lifetimes_complete(struct translator *translator, const struct incoming *incoming)
{
    writer_release(translator->names.writer, place_for(translator, incoming->spooled),
                   incoming_free_site(translator, incoming), incoming->time_us);
}

void lifetimes_retain(struct translator *translator, const struct incoming *incoming)
{
    count_references(translator, incoming->spooled->address, (struct references){.handles = 1}, 0,
                     incoming->time_us);
}

void lifetimes_end_context(struct translator *translator, const struct incoming *incoming)
{
    for (ptrdiff_t i = hmlen(translator->ties) - 1; i >= 0; i--) {
        struct address_key place = translator->ties[i].key;
        if (place.space != KIND_MAPPING && translator->ties[i].value == incoming->spooled->context) {
            writer_release(translator->names.writer, place, 0, incoming->time_us);
            (void)hmdel(translator->ties, place);
        }
    }
}
