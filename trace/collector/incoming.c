#include "trace/collector/incoming.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/julia.h"
#include "trace/model/lines.h"

#define RECENT_SITES 4096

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

struct site incoming_site(struct translator *translator, const struct incoming *incoming)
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
row_id incoming_site_row(struct translator *translator, const struct incoming *incoming)
{
    if (incoming->call || incoming->entry)
        return writer_site(translator->names.writer, incoming_site(translator, incoming));
    if (!translator->recent_sites)
        translator->recent_sites = heap_zeroed(RECENT_SITES, sizeof *translator->recent_sites);
    struct spool_event key = *incoming->spooled;
    key.address = key.size = 0;
    key.time_us = 0;
    key.label = (struct spool_label){0};
    struct recent_site *recent =
        &translator->recent_sites[(key.stack ^ key.native_stack ^ key.forward_stack) % RECENT_SITES];
    if (!recent->site || memcmp(&recent->event, &key, sizeof key) != 0)
        *recent = (struct recent_site){
            key, writer_site(translator->names.writer, incoming_site(translator, incoming))};
    return recent->site;
}

row_id incoming_free_site(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    return spooled->stack || spooled->native_stack || spooled->forward_stack ||
                   frameworks[spooled->pool].frees_on_stream
               ? incoming_site_row(translator, incoming)
               : 0;
}
