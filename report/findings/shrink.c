#include "report/findings/shrink.h"

#include <math.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

// A pool that is nearly full has about this share of itself in use.
#define USABLE_SHARE 0.95

// A weight's gradient or its copy in another type has its shape, whatever role it plays.
static bool goes_with_input(struct scaling *seen, enum tensor_role role, const char *sizes)
{
    return (role == ROLE_ACTIVATION || role == ROLE_INPUT || role == ROLE_KV_CACHE ||
            role == ROLE_TEMPORARY) &&
           !hmget(seen->weight_shapes, sizes);
}

static uint64_t first_of(const char *sizes)
{
    uint64_t first = text_starts(sizes, "[") ? strtoull(sizes + 1, NULL, 10) : 0;
    return MIN(first, SIZE_LARGEST);
}

static bool add(struct scaling *seen, const struct event *event, row_id label_id, row_id shape_id)
{
    const struct label *label = &seen->catalog->labels[label_id];
    const char *sizes = seen->catalog->shapes[shape_id].sizes;
    enum tensor_role role = (enum tensor_role)label->role;
    if (role == ROLE_PARAMETER && sizes) {
        hmput(seen->weight_shapes, sizes, 1);
        hmput(seen->modules, label->module, 0);
        seen->widest = MAX(seen->widest, first_of(sizes));
    }
    if (role == ROLE_INPUT && first_of(sizes) && event->size >= seen->largest_input) {
        seen->batch = first_of(sizes);
        seen->tokens =
            text_equal(seen->catalog->shapes[shape_id].type, "int64") ? event->size / sizeof(int64_t) : 0;
        seen->largest_input = event->size;
    }
    bool scales = goes_with_input(seen, role, sizes) || (event == seen->failure && role == ROLE_OTHER);
    if (role == ROLE_ACTIVATION && !event->site->backward && seen->in_backward) {
        seen->pass++;
        seen->finished = seen->peak.scaling;
        seen->in_backward = false;
    }
    seen->in_backward |= event->site->backward;
    if (scales && hmgeti(seen->modules, label->module) >= 0)
        hmput(seen->modules, label->module, seen->pass);
    *(scales ? &seen->scaling : &seen->fixed) += event->size;
    seen->live[role] += event->size;
    seen->most[role] = MAX(seen->most[role], seen->live[role]);
    seen->largest = scales ? MAX(seen->largest, event->size) : seen->largest;
    if (seen->scaling > seen->peak.scaling) {
        seen->peak.scaling = seen->scaling;
        seen->peak.fixed =
            sub_saturating(seen->fixed, seen->live[ROLE_GRADIENT] + seen->live[ROLE_OPTIMIZER_STATE]);
    }
    return scales;
}

static bool follow(void *state, const struct event *event)
{
    struct scaling *seen = state;
    const struct allocation *allocation = event->allocation;
    if (event->number >= seen->failure->number)
        return false;
    if (!allocation || allocation->site->kind != KIND_REQUEST ||
        allocation->site->pool != seen->failure->site->pool)
        return true;
    while (arrlenu(seen->scales) <= allocation->slot)
        arrput(seen->scales, false);
    if (event->type == EVENT_ALLOCATE) {
        seen->scales[allocation->slot] = add(seen, event, allocation->label, allocation->shape);
    } else if (event->type == EVENT_COMPLETE) {
        *(seen->scales[allocation->slot] ? &seen->scaling : &seen->fixed) -= event->size;
        seen->live[seen->catalog->labels[allocation->label].role] -= event->size;
    }
    return true;
}

// A forward pass that failed would have saved as much again for the modules that it had not reached, and a
// backward pass starts with a few more tensors like its largest. In a language model those are a score for
// each token and word.
static double scaling_bytes(const struct scaling *seen, bool trains)
{
    double bytes = (double)seen->peak.scaling, reached = 0;
    if (0.99 * bytes <= (double)seen->finished)
        return bytes;
    if (!trains || seen->in_backward)
        return bytes + (double)seen->largest;
    for (ptrdiff_t i = 0; i < hmlen(seen->modules); i++)
        reached += seen->modules[i].value == seen->pass;
    double scores = (double)seen->tokens * (double)seen->widest * sizeof(float);
    return bytes * (reached ? (double)hmlen(seen->modules) / reached : 1) +
           MAX(2 * (double)seen->largest, 3 * scores);
}

// Accumulated gradients stay through every pass. An optimizer that has not stepped yet is taken to be Adam.
static double fixed_bytes(const struct scaling *seen, bool trains)
{
    uint64_t gradients =
        !trains ? seen->live[ROLE_GRADIENT] : seen->most[seen->pass > 1 ? ROLE_GRADIENT : ROLE_PARAMETER];
    uint64_t state = seen->live[ROLE_OPTIMIZER_STATE];
    return (double)(seen->peak.fixed + gradients + (state || !trains ? state : 2 * gradients));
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

struct follower shrink_watch(const struct finding_context *context, void *evidence)
{
    const struct failed_attempt *attempt = context->gpu->attempts.request;
    if (!attempt || attempt->cause.site->kind != KIND_REQUEST || !catalog_has_labels(context->catalog))
        return (struct follower){0};
    *(struct scaling *)evidence = (struct scaling){context->catalog, &attempt->cause, .pass = 1};
    return (struct follower){follow, evidence};
}

void shrink_offer(struct scaling *seen, uint64_t room, char ***fixes)
{
    const struct event *failure = seen->failure;
    if (!failure)
        return;
    add(seen, failure, failure->label, failure->shape);
    // Where little of what is live goes with the input, something else has filled the pool.
    if (seen->scaling < (seen->scaling + seen->fixed) / 5 || seen->scaling <= failure->size)
        return;
    bool trains = seen->live[ROLE_ACTIVATION];
    double factor = (USABLE_SHARE * (double)room - fixed_bytes(seen, trains)) / scaling_bytes(seen, trains);
    if (factor >= 0.01)
        arrput(*fixes, remedy(floor(100 * MIN(factor, USABLE_SHARE)) / 100, seen->batch, trains));
}

void shrink_forget(void *evidence)
{
    struct scaling *seen = evidence;
    hmfree(seen->weight_shapes);
    hmfree(seen->modules);
    arrfree(seen->scales);
}
