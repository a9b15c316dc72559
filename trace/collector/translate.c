#include "trace/collector/translate.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/collector/lifetimes.h"
#include "trace/collector/log.h"

static void resize_async_pool(struct translator *translator, const struct incoming *incoming)
{
    const struct spool_event *spooled = incoming->spooled;
    uint64_t before = hmget(translator->async_pools, spooled->address);
    if (spooled->size == before)
        return;
    hmput(translator->async_pools, spooled->address, spooled->size);
    bool grew = spooled->size > before;
    writer_event(translator->names.writer, incoming_site_row(translator, incoming),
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
    struct site site = incoming_site(translator, incoming);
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
        lifetimes_begin(translator, &incoming);
        return true;
    case EVENT_FREE:
        lifetimes_end(translator, &incoming);
        return true;
    case EVENT_COMPLETE:
        lifetimes_complete(translator, &incoming);
        return true;
    case SPOOL_RETAIN:
        lifetimes_retain(translator, &incoming);
        return true;
    case SPOOL_CONTEXT_END:
        lifetimes_end_context(translator, &incoming);
        return true;
    case SPOOL_ASYNC_POOL:
        resize_async_pool(translator, &incoming);
        return true;
    case SPOOL_OVERCOME:
        writer_overcome(writer, incoming_site_row(translator, &incoming));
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
