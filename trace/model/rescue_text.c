#include "trace/model/rescue_text.h"

#include <cuda.h>
#include <string.h>

#include "lib/array.h"
#include "lib/text.h"

bool event_is_rescue(const struct event *event)
{
    return event->type == EVENT_RESCUE && event->status < UNRESCUED;
}

bool call_is_repeatable(const char *call)
{
#define REPEAT(name, ...) #name,
#define ON_STREAM(name, ...) #name,
#define ON_DEFAULT(name, ...) #name,
    static const char *const symbols[] = {
#include "trace/model/repeatable_calls.inc"
    };
    for (size_t i = 0; call && i < COUNT_OF(symbols); i++)
        if (text_starts(symbols[i], call) && strcspn(symbols[i], "_") == strlen(call))
            return true;
    return false;
}

struct line_text rescue_subject(const struct catalog *catalog, const struct event *event)
{
    const struct site *site = event->site;
    struct line_text subject = {""};
    text_append(subject.text, sizeof subject.text, "%s%s, which found no room",
                site->pool ? pool_title(&catalog->pools[site->pool]) : site_action(site),
                site_suffix(catalog, site).text);
    if (event->size)
        text_append(subject.text, sizeof subject.text, " for %s", size_text(event->size).text);
    return subject;
}

struct line_text rescue_means(const struct event *event)
{
    const struct framework *framework = &frameworks[framework_named(event->text)];
    const char *pool = framework->title ? framework->pool_title : "the driver's pool";
    struct short_text freed = size_text(event->address);
    struct line_text means = {""};
#define SAY(...) (text_append(means.text, sizeof means.text, __VA_ARGS__), means)
    switch (event->status) {
    case RESCUED_BY_POOL:
        return SAY("%s released %s of idle memory", pool, freed.text);
    case RESCUED_BY_RESERVE:
        return SAY("gpumem gave up its reserve of %s", freed.text);
    case RESCUED_BY_NEIGHBOUR:
        return SAY("gpumem gave up its reserve of %s, which another process held", freed.text);
    case RESCUED_BY_REPEATING:
        return SAY("memory had come free by the second try");
    case UNRESCUED_CAPTURE:
        return SAY("a graph was being captured, or a private pool was in use, so no pool could be flushed");
    case UNRESCUED_INSIDE_POOL:
        return SAY("the call came from inside %s, which therefore could not be flushed", pool);
    case UNRESCUED_GIL:
        return SAY("the call held Python's GIL, without which %s could not be flushed", pool);
    case UNRESCUED_BUSY:
        return SAY("the GPU or a lock stayed busy, so %s could not be flushed", pool);
    case UNRESCUED_UNREPEATABLE:
        return SAY("%s is not safe to call again", event->site->call ? event->site->call : "it");
    case UNRESCUED_REFUSED:
        return SAY("the driver refused a second try");
    default:
        return SAY("all that could be freed was too little");
    }
}
