#include "trace/recorder/walks/results.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "trace/model/source_text.h"
#include "trace/recorder/core/cache_slot.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/stacks/python.h"
#include "trace/recorder/walks/schedule.h"

enum {
    MODULE_SETS = 1 << 15,
    UNNAMED = 1,
};

static struct cache_set modules[MODULE_SETS];
// The busy ones among them, on a few pages that stay in the processor's caches.
static struct cache_slot lately[1024];

static struct cache_slot *lately_slot(spool_id object)
{
    return &lately[object / MODULE_SETS % COUNT_OF(lately)];
}

static spool_id name_module(spool_id object, spool_id module)
{
    return cache_slot_put(lately_slot(object), object,
                          cache_set_put(&modules[object % MODULE_SETS], object, module));
}

static APART spool_id look_up(spool_id object)
{
    spool_id module = cache_set_get(&modules[object % MODULE_SETS], object);
    if (module)
        return cache_slot_put(lately_slot(object), object, module);
    walks_notice_unnamed();
    return name_module(object, UNNAMED);
}

spool_id module_of_object(spool_id object)
{
    if (!object)
        return 0;
    spool_id module = cache_slot_get(lately_slot(object), object);
    module = module ? module : look_up(object);
    return module == UNNAMED ? 0 : module;
}

static void record(enum spool_type type, struct spool_event event, const char *call, const char *text)
{
    event.record.type = type;
    event.device = SPOOL_NO_DEVICE;
    spool_event(&event, call, text);
}

void request_relabel(uint64_t address, struct spool_label label)
{
    record(SPOOL_CLAIM, (struct spool_event){.address = address, .label = label}, NULL, NULL);
}

// The rest is for gpumem_walk.py.

EXPORTED void gpumem_watch_method(const void *code)
{
    python_watch_method(code);
}

// A new reference. The caller holds the GIL.
EXPORTED void *gpumem_variable(const void *frame, int index, void *otherwise)
{
    static void (*keep)(void *object);
    if (!keep)
        keep = dlsym(RTLD_DEFAULT, "Py_IncRef");
    void *value = python_variable(frame, index);
    keep(value ? value : otherwise);
    return value ? value : otherwise;
}

EXPORTED spool_id gpumem_name_module(const void *object, const char *path, const char *class)
{
    return name_module(python_object_id(object), spool_label_part(SPOOL_MODULE, 0, path, class));
}

EXPORTED void gpumem_claim(uint64_t address, const char *role, int lesson, spool_id module, const char *name)
{
    record(lesson ? SPOOL_LESSON : SPOOL_CLAIM,
           (struct spool_event){.address = address, .status = role_named(role), .label.module = module}, NULL,
           name);
}

// `sizes` is null for a view, whose shape is not its request's.
EXPORTED void gpumem_held(uint64_t address, uint64_t shown, const char *sizes, const char *type)
{
    spool_id shape = sizes ? spool_label_part(SPOOL_SHAPE, 0, sizes, type) : 0;
    record(SPOOL_HELD, (struct spool_event){.address = address, .size = shown, .label.shape = shape}, NULL,
           NULL);
}

EXPORTED void gpumem_holder(const char *kind, const char *name, const char *scope, const char *file)
{
    spool_id frame = file && *file ? spool_label_part(SPOOL_FRAME, 0, file, scope) : 0;
    record(SPOOL_HOLDER, (struct spool_event){.status = holder_kind_named(kind), .address = frame}, name,
           scope);
}

// The spool is on disk too, so it gets no secret either.
EXPORTED void gpumem_source(const char *file, const char *text)
{
    char *blanked = malloc(source_blanked_size(text)), *rest = blanked;
    if (blanked)
        source_blank(text, LANGUAGE_PYTHON, blanked);
    for (uint64_t number = 1; rest; number++) {
        const char *line = strsep(&rest, "\n");
        if (*line)
            record(SPOOL_SOURCE, (struct spool_event){.size = number}, file, line);
    }
    free(blanked);
}
