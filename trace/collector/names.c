#include "trace/collector/names.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/collector/log.h"
#include "trace/model/julia.h"
#include "trace/model/lines.h"

static bool define_frame(struct names *names, const struct spool_frame *defined)
{
    const char *texts[2];
    if (!record_texts(&defined->record, sizeof *defined, texts, COUNT_OF(texts)))
        return false;
    const char *file = texts[0], *function = texts[1];
    if (hmgeti(names->frames, defined->id) >= 0)
        return true;
    static const char *const own_files[] = {"libgpumem", "libcupti", NULL};
    bool shown = file && !text_starts_any(path_name(file), own_files) && !text_has(file, "/shims/gpumem_");
    struct catalog *catalog = writer_catalog(names->writer);
    struct frame *frames = NULL;
    bool julia = defined->record.type == SPOOL_JULIA_FRAME;
    if (shown && !defined->native)
        arrput(frames, ((struct frame){.file = catalog_text(catalog, file),
                                       .function = catalog_text(catalog, function),
                                       .module = catalog_text(catalog, julia ? JULIA_CODE : NULL),
                                       .line = (int64_t)defined->position}));
    else if (shown)
        symbols_look_up(names->symbols, catalog, file, function, defined->position, &frames);
    for (ptrdiff_t i = arrlen(frames) - 1; i >= 0; i--)
        if (frame_is_julias_plumbing(&frames[i]))
            arrdel(frames, i);
    if (names->installed)
        FOR_EACH (frame, frames)
            installed_files_mark(names->installed, catalog, frame);
    hmput(names->frames, defined->id, frames);
    return true;
}

static bool define_inlined(struct names *names, const struct spool_stack *defined)
{
    if (defined->record.size < sizeof *defined)
        return false;
    if (hmgeti(names->frames, defined->id) >= 0)
        return true;
    struct frame *frames = NULL;
    for (size_t i = 0; i < (defined->record.size - sizeof *defined) / sizeof(spool_id); i++) {
        const struct frame *one = hmget(names->frames, defined->frames[i]);
        if (arrlen(one))
            arrput(frames, *one);
    }
    hmput(names->frames, defined->id, frames);
    return true;
}

static bool define_stack(struct names *names, const struct spool_stack *defined)
{
    if (defined->record.size < sizeof *defined)
        return false;
    row_id stack = 0;
    for (size_t i = (defined->record.size - sizeof *defined) / sizeof(spool_id); i--;) {
        const struct frame *frames = hmget(names->frames, defined->frames[i]);
        for (size_t inlined = arrlenu(frames); inlined--;)
            stack = writer_stack(names->writer, stack, frames[inlined]);
    }
    hmput(names->stacks, defined->id, stack);
    return true;
}

static bool define_kernel(struct names *names, const struct spool_frame *defined)
{
    const char *symbol;
    if (!record_texts(&defined->record, sizeof *defined, &symbol, 1))
        return false;
    hmput(names->kernels, defined->id, symbols_plain_name(writer_catalog(names->writer), symbol));
    return true;
}

bool names_in_library(struct names *names, spool_id frame)
{
    const struct frame *known = hmget(names->frames, frame);
    return arrlen(known) && !frame_is_users(known);
}

const char *names_kernel(struct names *names, spool_id id)
{
    return hmget(names->kernels, id);
}

static bool define_part(struct names *names, const struct spool_frame *defined)
{
    const char *texts[2];
    if (!record_texts(&defined->record, sizeof *defined, texts, COUNT_OF(texts)) ||
        defined->position >= ROLE_COUNT)
        return false;
    struct catalog *catalog = writer_catalog(names->writer);
    struct label_part part = {catalog_text(catalog, texts[0]), catalog_text(catalog, texts[1]),
                              defined->position};
    if (defined->record.type == SPOOL_SHAPE && part.first)
        part.shape = writer_shape(names->writer, (struct shape){part.first, part.second});
    hmput(names->parts, defined->id, part);
    return true;
}

struct label_part names_part(struct names *names, spool_id id)
{
    return id ? hmget(names->parts, id) : (struct label_part){0};
}

bool names_define(void *names, const struct spool_record *record)
{
    if (record->type >= SPOOL_MODULE && record->type <= SPOOL_SHAPE)
        return define_part(names, (const struct spool_frame *)record);
    if (record->type == SPOOL_NAME)
        return define_kernel(names, (const struct spool_frame *)record);
    if (record->type == SPOOL_INLINED)
        return define_inlined(names, (const struct spool_stack *)record);
    if (record->type == SPOOL_FRAME || record->type == SPOOL_JULIA_FRAME)
        return define_frame(names, (const struct spool_frame *)record);
    return record->type == SPOOL_STACK && define_stack(names, (const struct spool_stack *)record);
}

row_id names_stack(struct names *names, spool_id id)
{
    return id ? hmget(names->stacks, id) : 0;
}

void names_free(struct names *names)
{
    for (ptrdiff_t i = 0; i < hmlen(names->frames); i++)
        arrfree(names->frames[i].value);
    hmfree(names->frames);
    hmfree(names->stacks);
    hmfree(names->kernels);
    hmfree(names->parts);
}
