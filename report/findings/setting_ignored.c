// A setting of PyTorch's allocator was asked for, and is not in effect.
#include <ctype.h>
#include <string.h>

#include "report/findings/findings.h"

#define EXPANDABLE "expandable_segments:True"

struct history {
    row_id pool;
    char *parsed;      // every setting that the allocator ever took, between commas
    const char *asked; // the last that the environment held
    bool wants_pages;  // expandable segments are asked for now, in either way
    bool mapped;
    uint64_t segments_since, plain_since; // since the last asking; since expandable segments were asked for
    const struct site *first_since;
};

// The caller frees it.
static char *between_commas(const char *before, const char *settings)
{
    char *text = heap_format("%s%s,", before ? before : ",", settings ? settings : ""), *out = text;
    for (const char *at = text; *at; at++)
        if (!isspace((unsigned char)*at))
            *out++ = *at;
    *out = '\0';
    return text;
}

static void follow_settings(struct history *history, const struct event *event)
{
    char *text = between_commas(NULL, event->text);
    if (text_has(text, ",expandable_segments:"))
        history->wants_pages = text_has(text, "," EXPANDABLE ",");
    if (event->type == EVENT_SETTINGS_ASKED) {
        history->asked = event->text;
        history->segments_since = 0;
    } else if (!text_has(history->parsed, text)) {
        char *all = between_commas(history->parsed, event->text);
        free(history->parsed);
        history->parsed = all;
    }
    free(text);
}

static bool follow(void *context, const struct event *event)
{
    struct history *history = context;
    if (event->site->pool != history->pool)
        return true;
    if (event->type == EVENT_SETTINGS || event->type == EVENT_SETTINGS_ASKED) {
        follow_settings(history, event);
    } else if (event_segment_change(event) > 0 && !event->site->private_pool && !event->site->restored) {
        history->mapped |= event->type == EVENT_SEGMENT_MAP;
        history->plain_since += history->wants_pages;
        if (!history->segments_since++)
            history->first_since = event->site;
    }
    return true;
}

static void list_ignored(const struct history *history, char *ignored, size_t size)
{
    char *asked = between_commas(NULL, history->asked), *rest;
    for (char *item = strtok_r(asked, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        char *marked = between_commas(NULL, item);
        // The backend is chosen elsewhere, and pages show in the driver's calls.
        if (!text_has(history->parsed, marked) && !text_starts(item, "backend:native") &&
            !text_starts(item, "expandable_segments:"))
            text_append(ignored, size, "%s%s", *ignored ? "," : "", item);
        free(marked);
    }
    free(asked);
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    struct history *history = evidence;
    history->pool = context_settable_pool(context);
    return (struct follower){history->pool ? follow : NULL, history, .skips = SKIPS_LIVES};
}

static void forget(void *evidence)
{
    free(((struct history *)evidence)->parsed);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct history *history = evidence;
    bool no_pages = history->plain_since && !history->mapped;
    char ignored[1100] = "";
    text_append(ignored, sizeof ignored, "%s", no_pages ? EXPANDABLE : "");
    list_ignored(history, ignored, sizeof ignored);
    if (!*ignored)
        return true;
    struct finding *finding = finding_add(context, SEVERITY_WARNING, history->first_since, 0,
                                          "%s was asked for, but is not in effect at %s", ignored,
                                          site_text(context->catalog, history->first_since).text);
    if (no_pages)
        FINDING_SAY(finding->evidence,
                    "Of the segments since, %s came from cuMemAlloc and none from cuMemMap.",
                    count_text(history->plain_since).text);
    else
        FINDING_SAY(finding->evidence,
                    "The allocator never parsed it: PyTorch reads the environment once, as it starts.");
    FINDING_SAY(finding->fixes, "set it before the program starts: export PYTORCH_CUDA_ALLOC_CONF=%s",
                text_shell_word(history->asked ? history->asked : ignored).text);
    if (no_pages)
        finding_offer_replay(context, finding, history->pool, "--config=" EXPANDABLE);
    return true;
}

const struct finding_kind setting_ignored_finding = {
    "setting-ignored", sizeof(struct history), watch, forget, detect, .needs = NEEDS_POOL};
