#include "report/analysis/phases.h"

#include <ctype.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

enum {
    MOST_PHASES = 12,
    MOST_NUMBERED = 4, // that are told apart
    DEEPEST = 256,     // beyond that a program forgets to end its ranges
    NAME_SIZE = 160,
};

struct open_range {
    const char *name;
    uint64_t id;
    struct level high; // while it was the last to have begun
};

static void add_to(struct phase_peak **map, struct phase_peak more)
{
    if (hmgeti(*map, more.key) < 0)
        hmputs(*map, (struct phase_peak){.key = more.key});
    struct phase_peak *phase = hmgetp(*map, more.key);
    phase->count += more.count;
    phase->high = level_higher(phase->high, more.high);
}

static void end_range(struct phases *phases, ptrdiff_t at)
{
    struct open_range *range = &phases->open[at];
    for (ptrdiff_t later = at; later < arrlen(phases->open); later++)
        range->high = level_higher(range->high, phases->open[later].high);
    if (at)
        range[-1].high = level_higher(range[-1].high, range->high);
    add_to(&phases->ended, (struct phase_peak){range->name, 1, range->high});
    arrdel(phases->open, at);
}

void phases_follow(struct phases *phases, const struct event *event, struct level now)
{
    if (event->type == EVENT_PHASE_BEGIN) {
        if (arrlen(phases->open) == DEEPEST)
            end_range(phases, 0);
        arrput(phases->open,
               ((struct open_range){event->text ? event->text : "unnamed", event->address, now}));
        return;
    }
    ptrdiff_t at = arrlen(phases->open) - 1;
    while (at >= 0 && phases->open[at].id != event->address)
        at--;
    if (at >= 0)
        end_range(phases, at);
}

void phases_rise(struct phases *phases, struct level now)
{
    if (arrlen(phases->open))
        arrlast(phases->open).high = level_higher(arrlast(phases->open).high, now);
}

void phases_finish(struct phases *phases)
{
    while (arrlen(phases->open))
        end_range(phases, arrlen(phases->open) - 1);
}

void phases_free(struct phases *phases)
{
    hmfree(phases->ended);
    arrfree(phases->open);
}

struct phase_path phases_path(const struct phases *phases)
{
    struct phase_path path = {0};
    size_t open = arrlenu(phases->open), kept = MIN(open, COUNT_OF(path.names));
    for (size_t i = 0; i < kept; i++)
        path.names[i] = phases->open[open - kept + i].name;
    return path;
}

const char *phase_path_text(struct phase_path path, struct catalog *texts)
{
    char text[NAME_SIZE] = "";
    for (size_t i = 0; i < COUNT_OF(path.names) && path.names[i]; i++)
        text_append(text, sizeof text, "%s%s", i ? " > " : "", path.names[i]);
    return path.names[0] ? catalog_text(texts, text) : NULL;
}

static const char *without_numbers(const char *name, struct catalog *texts)
{
    char text[NAME_SIZE] = "";
    size_t length = 0;
    for (const char *at = name; *at && length + 1 < sizeof text; at++) {
        if (!isdigit((unsigned char)*at))
            text[length++] = *at;
        else if (!isdigit((unsigned char)at[1]))
            text[length++] = '#';
    }
    return catalog_text(texts, text);
}

// Of two that tie, the one that came more often lies inside the other, and says more.
static int highest_first(const void *a, const void *b)
{
    const struct phase_peak *one = a, *two = b;
    int order = COMPARE(two->high.requested, one->high.requested);
    order = order ? order : COMPARE(two->high.reserved, one->high.reserved);
    order = order ? order : COMPARE(two->count, one->count);
    return order ? order : strcmp(one->key, two->key);
}

struct phase_peak *phases_highest(const struct phases *phases, struct catalog *texts)
{
    struct phase_peak *families = NULL, *merged = NULL, *list = NULL;
    for (ptrdiff_t i = 0; i < hmlen(phases->ended); i++)
        add_to(&families, (struct phase_peak){without_numbers(phases->ended[i].key, texts), 1});
    for (ptrdiff_t i = 0; i < hmlen(phases->ended); i++) {
        struct phase_peak phase = phases->ended[i];
        const char *family = without_numbers(phase.key, texts);
        phase.key = hmgetp(families, family)->count > MOST_NUMBERED ? family : catalog_text(texts, phase.key);
        add_to(&merged, phase);
    }
    for (ptrdiff_t i = 0; i < hmlen(merged); i++)
        arrput(list, merged[i]);
    ARRAY_SORT(list, highest_first);
    if (arrlen(list) > MOST_PHASES)
        arrsetlen(list, MOST_PHASES);
    hmfree(families);
    hmfree(merged);
    return list;
}
