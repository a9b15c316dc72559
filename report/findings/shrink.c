#include "report/findings/shrink.h"

#include <math.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

// A pool that is nearly full has about this share of itself in use.
#define USABLE_SHARE 0.95

struct text_mark {
    const char *key; // the catalog's copy
    uint64_t value;
};

struct survey {
    const struct catalog *catalog;
    const struct event *failure;
    struct text_mark *weight_shapes;
    struct text_mark *modules; // those with parameters, and the last forward pass that came to each
    uint64_t pass;             // from 1
    uint64_t finished;         // the most that scaled in the passes before
    bool in_backward;
    bool *scales; // by slot
    uint64_t live[ROLE_COUNT], most[ROLE_COUNT], scaling, fixed;
    uint64_t largest; // of the requests that scale
    struct {
        uint64_t scaling, fixed;
    } peak; // where most scales; `fixed` leaves out the gradients and the optimizer's state
    uint64_t batch, largest_input;
    uint64_t tokens, widest; // of an input of integers; the most rows of any weight
};

// A weight's gradient or its copy in another type has its shape, whatever role it plays.
static bool goes_with_input(struct survey *survey, enum tensor_role role, const char *sizes)
{
    return (role == ROLE_ACTIVATION || role == ROLE_INPUT || role == ROLE_KV_CACHE ||
            role == ROLE_TEMPORARY) &&
           !hmget(survey->weight_shapes, sizes);
}

static uint64_t first_of(const char *sizes)
{
    uint64_t first = text_starts(sizes, "[") ? strtoull(sizes + 1, NULL, 10) : 0;
    return MIN(first, SIZE_LARGEST);
}

static bool add(struct survey *survey, const struct event *event, row_id label_id, row_id shape_id)
{
    const struct label *label = &survey->catalog->labels[label_id];
    const char *sizes = survey->catalog->shapes[shape_id].sizes;
    enum tensor_role role = (enum tensor_role)label->role;
    if (role == ROLE_PARAMETER && sizes) {
        hmput(survey->weight_shapes, sizes, 1);
        hmput(survey->modules, label->module, 0);
        survey->widest = MAX(survey->widest, first_of(sizes));
    }
    if (role == ROLE_INPUT && first_of(sizes) && event->size >= survey->largest_input) {
        survey->batch = first_of(sizes);
        survey->tokens =
            text_equal(survey->catalog->shapes[shape_id].type, "int64") ? event->size / sizeof(int64_t) : 0;
        survey->largest_input = event->size;
    }
    bool scales = goes_with_input(survey, role, sizes) || (event == survey->failure && role == ROLE_OTHER);
    if (role == ROLE_ACTIVATION && !event->site->backward && survey->in_backward) {
        survey->pass++;
        survey->finished = survey->peak.scaling;
        survey->in_backward = false;
    }
    survey->in_backward |= event->site->backward;
    if (scales && hmgeti(survey->modules, label->module) >= 0)
        hmput(survey->modules, label->module, survey->pass);
    *(scales ? &survey->scaling : &survey->fixed) += event->size;
    survey->live[role] += event->size;
    survey->most[role] = MAX(survey->most[role], survey->live[role]);
    survey->largest = scales ? MAX(survey->largest, event->size) : survey->largest;
    if (survey->scaling > survey->peak.scaling) {

        survey->peak.scaling = survey->scaling;
        survey->peak.fixed =
            sub_saturating(survey->fixed, survey->live[ROLE_GRADIENT] + survey->live[ROLE_OPTIMIZER_STATE]);
    }
    return scales;
}

static bool follow(void *state, const struct event *event)
{
    struct survey *survey = state;
    const struct allocation *allocation = event->allocation;
    if (event->number >= survey->failure->number)
        return false;
    if (!allocation || allocation->site->kind != KIND_REQUEST ||
        allocation->site->pool != survey->failure->site->pool)
        return true;
    while (arrlenu(survey->scales) <= allocation->slot)
        arrput(survey->scales, false);
    if (event->type == EVENT_ALLOCATE) {
        survey->scales[allocation->slot] = add(survey, event, allocation->label, allocation->shape);
    } else if (event->type == EVENT_COMPLETE) {
        *(survey->scales[allocation->slot] ? &survey->scaling : &survey->fixed) -= event->size;
        survey->live[survey->catalog->labels[allocation->label].role] -= event->size;
    }
    return true;
}

// A forward pass that failed would have saved as much again for the modules that it had not reached, and a
// backward pass starts with a few more tensors like its largest. In a language model those are a score for
// each token and word.
static double scaling_bytes(const struct survey *survey, bool trains)
{
    double bytes = (double)survey->peak.scaling, reached = 0;
    if (0.99 * bytes <= (double)survey->finished)
        return bytes;
    if (!trains || survey->in_backward)
        return bytes + (double)survey->largest;
    for (ptrdiff_t i = 0; i < hmlen(survey->modules); i++)
        reached += survey->modules[i].value == survey->pass;
    double scores = (double)survey->tokens * (double)survey->widest * sizeof(float);
    return bytes * (reached ? (double)hmlen(survey->modules) / reached : 1) +
           MAX(2 * (double)survey->largest, 3 * scores);
}

// Accumulated gradients stay through every pass. An optimizer that has not stepped yet is taken to be Adam.
static double fixed_bytes(const struct survey *survey, bool trains)
{
    uint64_t gradients = !trains ? survey->live[ROLE_GRADIENT]
                                 : survey->most[survey->pass > 1 ? ROLE_GRADIENT : ROLE_PARAMETER];
    uint64_t state = survey->live[ROLE_OPTIMIZER_STATE];
    return (double)(survey->peak.fixed + gradients + (state || !trains ? state : 2 * gradients));
}

// The fewest parts that each fit. Equal ones keep the effective batch exactly, unless that takes far more of
// them.
static uint64_t parts_of(uint64_t batch, uint64_t fitting)
{
    uint64_t fewest = (batch + fitting - 1) / fitting;
    for (uint64_t parts = fewest; parts <= 2 * fewest && parts - fewest < 1000; parts++)
        if (batch % parts == 0)
            return parts;
    return fewest;
}

// `batch` is 0 where it is not known.
static char *remedy(double factor, uint64_t batch, bool trains)
{
    uint64_t fitting = (uint64_t)(factor * (double)batch);
    char text[256] = "";
    text_append(text, sizeof text, "shrink the input to about %.2f of its size", factor);
    if (fitting)
        text_append(text, sizeof text, ": a batch of %s in place of %s", count_text(fitting).text,
                    count_text(batch).text);
    if (fitting && trains) {
        uint64_t parts = parts_of(batch, fitting);
        text_append(text, sizeof text,
                    ". To keep the effective batch, take %s with %s times the gradient accumulation",
                    count_text((batch + parts - 1) / parts).text, count_text(parts).text);
    } else if (!batch && trains) {
        text_append(text, sizeof text,
                    ". To keep the effective batch, split it in %.0f and accumulate gradients",
                    ceil(1 / factor));
    }
    return heap_format("%s. To find the largest that fits, write {} for it: gpumem fit -- COMMAND", text);
}

bool shrink_offer(struct trace *trace, const struct event *failure, uint64_t room, char ***fixes,
                  struct error *error)
{
    struct survey survey = {trace_catalog(trace), failure, .pass = 1};
    if (!catalog_has_labels(survey.catalog) || failure->site->kind != KIND_REQUEST)
        return true;
    bool ok = trace_scan(trace, failure->site->gpu, follow, &survey, error);
    add(&survey, failure, failure->label, failure->shape);
    // Where little of what is live goes with the input, something else has filled the pool.
    if (survey.scaling >= (survey.scaling + survey.fixed) / 5 && survey.scaling > failure->size) {
        bool trains = survey.live[ROLE_ACTIVATION];
        double factor =
            (USABLE_SHARE * (double)room - fixed_bytes(&survey, trains)) / scaling_bytes(&survey, trains);
        if (factor >= 0.01)
            arrput(*fixes, remedy(floor(100 * MIN(factor, USABLE_SHARE)) / 100, survey.batch, trains));
    }
    hmfree(survey.weight_shapes);
    hmfree(survey.modules);
    arrfree(survey.scales);
    return ok;
}
