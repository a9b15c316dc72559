#include <inttypes.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/formats/export.h"
#include "trace/formats/trace/scrub.h"
#include "trace/store/copy.h"

#define REMOVED "[removed]"

struct anonymizer {
    struct scrubber scrubber;
    struct catalog catalog; // the copy's
};

#define SCRUB(anonymizer, how, field)                                                                        \
    ((field) = catalog_text(&(anonymizer)->catalog, how(&(anonymizer)->scrubber, field)))

// Adds the original's row to the copy, and points at it there.
#define COPY_ROW(anonymizer, table, row)                                                                     \
    (arrput((anonymizer)->catalog.table, *(row)), &arrlast((anonymizer)->catalog.table))

// A digest, so that traces from one GPU still show as such.
static const char *disguised_uuid(struct catalog *catalog, const char *uuid)
{
    char text[32];
    if (uuid)
        snprintf(text, sizeof text, "GPU-%08" PRIx32, (uint32_t)stbds_hash_string((char *)uuid, 0));
    return uuid ? catalog_text(catalog, text) : NULL;
}

static void copy_machines(struct anonymizer *anonymizer, const struct catalog *original)
{
    struct run *run = &anonymizer->catalog.run;
    *run = original->run;
    run->command = REMOVED;
    SCRUB(anonymizer, scrub_term, run->source);
    for (row_id id = 1; id < arrlen(original->processes); id++) {
        struct process *process = COPY_ROW(anonymizer, processes, &original->processes[id]);
        process->host = process->command = NULL;
    }
    for (row_id id = 1; id < arrlen(original->gpus); id++) {
        struct gpu *gpu = COPY_ROW(anonymizer, gpus, &original->gpus[id]);
        gpu->uuid = disguised_uuid(&anonymizer->catalog, gpu->uuid);
        SCRUB(anonymizer, scrub_term, gpu->name);
    }
    for (row_id id = 1; id < arrlen(original->pools); id++) {
        struct pool *pool = catalog_add_pool(&anonymizer->catalog, original->pools[id]);
        SCRUB(anonymizer, scrub_term, pool->name);
        SCRUB(anonymizer, scrub_term, pool->strategy);
        SCRUB(anonymizer, scrub_term, pool->settings);
    }
}

// Its folder has to go, so it is moved to one whose name says that it is installed.
static void move_to_site_packages(struct anonymizer *anonymizer, struct frame *frame)
{
    const char **path = frame->module ? &frame->module : &frame->file;
    if (frame->installed_in && text_starts(*path, frame->installed_in)) {
        char *moved = heap_format("/site-packages/%s", *path + strlen(frame->installed_in));
        *path = catalog_text(&anonymizer->catalog, moved);
        free(moved);
    }
    frame->installed_in = NULL;
}

static void copy_sources(struct anonymizer *anonymizer, const struct catalog *original)
{
    for (row_id id = 1; id < arrlen(original->frames); id++) {
        struct frame *frame = COPY_ROW(anonymizer, frames, &original->frames[id]);
        move_to_site_packages(anonymizer, frame);
        SCRUB(anonymizer, scrub_file, frame->file);
        SCRUB(anonymizer, scrub_file, frame->module);
        SCRUB(anonymizer, scrub_text, frame->function);
    }
    for (row_id id = 1; id < arrlen(original->stacks); id++)
        arrput(anonymizer->catalog.stacks, original->stacks[id]);
    for (row_id id = 1; id < arrlen(original->sites); id++) {
        struct site *site = COPY_ROW(anonymizer, sites, &original->sites[id]);
        SCRUB(anonymizer, scrub_term, site->call);
        SCRUB(anonymizer, scrub_term, site->library);
        SCRUB(anonymizer, scrub_term, site->entry);
    }
}

// Walks, holders and source lines are left out, and so are the names that the program gave.
static void copy_labels(struct anonymizer *anonymizer, const struct catalog *original)
{
    for (row_id id = 1; id < arrlen(original->labels); id++) {
        struct label *label = COPY_ROW(anonymizer, labels, &original->labels[id]);
        label->module = label->module_class = label->name = NULL;
        SCRUB(anonymizer, scrub_term, label->operation);
    }
    for (row_id id = 1; id < arrlen(original->shapes); id++) {
        struct shape *shape = COPY_ROW(anonymizer, shapes, &original->shapes[id]);
        SCRUB(anonymizer, scrub_term, shape->sizes);
        SCRUB(anonymizer, scrub_term, shape->type);
    }
}

static void copy_remarks(struct anonymizer *anonymizer, const struct catalog *original)
{
    for (row_id id = 1; id < arrlen(original->notes); id++) {
        struct note *note = COPY_ROW(anonymizer, notes, &original->notes[id]);
        SCRUB(anonymizer, scrub_text, note->text);
    }
    for (row_id id = 1; id < arrlen(original->facts); id++) {
        if (text_equal(original->facts[id].kind, FACT_PACKAGE) &&
            !package_is_public(original->facts[id].name))
            continue;
        struct fact *fact = catalog_add_fact(&anonymizer->catalog, original->facts[id]);
        // CUDA_VISIBLE_DEVICES may hold UUIDs.
        if (text_has(fact->value, "GPU-") || text_has(fact->value, "MIG-"))
            fact->value = REMOVED;
        SCRUB(anonymizer, scrub_term, fact->kind);
        SCRUB(anonymizer, scrub_term, fact->name);
        if (text_ends(fact->name, "ALLOC_CONF"))
            SCRUB(anonymizer, scrub_term, fact->value);
        else
            SCRUB(anonymizer, scrub_text, fact->value);
    }
}

// Only kernels and phases are named by the program. Other texts are statuses and settings.
static const char *rewrite(void *scrubber, const struct event *event)
{
    bool named = event->type == EVENT_PHASE_BEGIN || event->type == EVENT_PHASE_END ||
                 event->type == EVENT_MEASUREMENT || event->type == EVENT_WORK ||
                 event->type == EVENT_ACCESS || event->type == EVENT_CAPTURE;
    return (named ? scrub_text : scrub_term)(scrubber, event->text);
}

bool trace_anonymized(struct trace *trace, struct trace **anonymous, struct error *error)
{
    struct trace_copy copy;
    const struct catalog *original = trace_catalog(trace);
    struct anonymizer anonymizer;
    scrubber_init(&anonymizer.scrubber, original);
    catalog_init(&anonymizer.catalog);
    copy_machines(&anonymizer, original);
    copy_sources(&anonymizer, original);
    copy_labels(&anonymizer, original);
    copy_remarks(&anonymizer, original);
    bool ok = trace_copy(trace, &anonymizer.catalog, rewrite, &anonymizer.scrubber, &copy, error) &&
              trace_open_copy(copy.path, trace_path(trace), anonymous, error);
    catalog_free(&anonymizer.catalog);
    scrubber_free(&anonymizer.scrubber);
    trace_copy_remove(&copy);
    return ok;
}
