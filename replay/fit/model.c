#include "replay/fit/model.h"

#include <math.h>

#include "lib/containers.h"
#include "lib/hash.h"
#include "lib/text.h"
#include "replay/fit/match.h"

// By how much of its change from the base a request may be off.
static const double doubts[] = {[LAW_EXACT] = 0, [LAW_NEAR] = 0.25, [LAW_GUESS] = 1};

// A library that chooses workspaces anew adds a little even to those that have an exact law, which can cost a
// whole new segment.
#define SCRATCH_SLACK 0.05

// A run that the base is compared with.
struct witness {
    const struct sample *sample;
    int32_t *partners;
    struct stack_requests *stacks;
    double distance;
};

struct readings {
    struct reading all[MOST_READINGS];
    size_t count;
};

static void note(struct readings *readings, const struct sample *sample, uint64_t amount)
{
    if (readings->count < MOST_READINGS)
        readings->all[readings->count++] = (struct reading){(double)sample->size, (double)amount};
}

static int nearest_first(const void *a, const void *b)
{
    const struct witness *one = a, *two = b;
    return one->distance != two->distance ? COMPARE(one->distance, two->distance)
                                          : COMPARE(two->sample->size, one->sample->size);
}

static struct witness *call_witnesses(const struct sample *samples, const struct sample *base)
{
    struct witness *witnesses = NULL;
    FOR_EACH (sample, samples)
        if (sample != base)
            arrput(witnesses, ((struct witness){sample, match_requests(base, sample), stacks_gather(sample),
                                                fabs(log((double)sample->size / (double)base->size))}));
    ARRAY_SORT(witnesses, nearest_first);
    return witnesses;
}

// The witness's requests from the same stack, if it saw the job to its end.
static const struct stack_requests *same_stack(struct witness *witness, const struct stack_requests *stack)
{
    return witness->sample->failed ? NULL : hmgetp_null(witness->stacks, stack->key);
}

// What the stack would keep at another size, with so many `times` as many requests as in the base.
static double kept_at(const struct model *model, const struct stack_requests *stack, double size,
                      double times)
{
    double bytes = 0;
    FOR_EACH (index, stack->requests) {
        const struct sampled_request *request = &model->base->requests[*index];
        if (request->born <= stack->kept_at && request->ended > stack->kept_at)
            bytes += law_at(&model->requests[*index].bytes, size) * (request_is_brief(request) ? 1 : times);
    }
    return bytes;
}

// A loop over the samples or the tokens keeps more requests, not larger ones. Another kernel may keep a few
// more too, so the count must grow with every run, and explain its bytes better than the requests' own laws
// do.
static void scale_count(struct model *model, const struct stack_requests *stack, struct witness *witnesses)
{
    struct readings counts = {0};
    double size = (double)model->base->size, count = (double)stack->kept.count, farthest = 0;
    note(&counts, model->base, stack->kept.count);
    FOR_EACH (witness, count ? witnesses : NULL) {
        const struct stack_requests *same = same_stack(witness, stack);
        if (!same)
            continue;
        double other = (double)witness->sample->size, times = (double)same->kept.count / count;
        double bytes = (double)same->kept.bytes;
        // Between sizes that are close, it may stand still.
        if (times == 1 && fabs(other / size - 1) * count < 1)
            continue;
        if (!(log(times) / log(other / size) >= 0.5) || fabs(bytes - kept_at(model, stack, other, times)) >=
                                                            fabs(bytes - kept_at(model, stack, other, 1)))
            return;
        farthest = MAX(farthest, fabs((double)same->kept.count - count));
        note(&counts, witness->sample, same->kept.count);
    }
    if (farthest < 2)
        return;
    FOR_EACH (index, stack->requests)
        if (!request_is_brief(&model->base->requests[*index]))
            model->requests[*index].copies = (int32_t)arrlen(model->copies);
    arrput(model->copies, law_times(law_through(counts.all, counts.count, false), 1 / count));
}

static struct readings largest_of(const struct sample *base, const struct stack_requests *stack,
                                  struct witness *witnesses)
{
    struct readings largest = {0};
    note(&largest, base, stack->largest);
    FOR_EACH (witness, witnesses) {
        const struct stack_requests *same = same_stack(witness, stack);
        if (same)
            note(&largest, witness->sample, same->largest);
    }
    return largest;
}

static void number_scratch(struct model *model, const struct stack_requests *stack)
{
    const struct sampled_request *requests = model->base->requests;
    bool irregular = false;
    FOR_EACH (index, stack->requests)
        irregular |= request_is_brief(&requests[*index]) && model->requests[*index].bytes.basis == LAW_GUESS;
    int32_t earlier = 0;
    FOR_EACH (index, irregular ? stack->requests : NULL) {
        earlier = *index && requests[*index - 1].stack == stack->key ? earlier : 0;
        model->requests[*index].scratch = request_is_brief(&requests[*index]) ? ++earlier : 0;
    }
}

struct precedent {
    struct precedent_key {
        uint64_t bytes;
        int64_t brief;
    } key;
    struct law law;
    size_t readings;
};

// Runs may have different numbers of steps. So a request with few partners follows an earlier one like it
// that had more, and one with none at all follows the largest of its stack.
static void scale_stack(struct model *model, const struct stack_requests *stack, struct witness *witnesses)
{
    const struct sample *base = model->base;
    struct readings largest = largest_of(base, stack, witnesses);
    struct precedent *precedents = NULL;
    FOR_EACH (index, stack->requests) {
        const struct sampled_request *request = &base->requests[*index];
        bool brief = request_is_brief(request);
        struct readings readings = {0};
        note(&readings, base, request->bytes);
        FOR_EACH (witness, witnesses)
            if (witness->partners[*index] >= 0)
                note(&readings, witness->sample, witness->sample->requests[witness->partners[*index]].bytes);
        struct precedent_key key = {request->bytes, brief};
        struct precedent precedent = hmgets(precedents, key);
        if (readings.count > 1 && readings.count >= precedent.readings) {
            precedent =
                (struct precedent){key, law_through(readings.all, readings.count, brief), readings.count};
            hmputs(precedents, precedent);
        } else if (!precedent.readings) {
            precedent.law = law_times(law_through(largest.all, largest.count, brief),
                                      (double)request->bytes / (double)stack->largest);
            precedent.law.basis = LAW_GUESS;
        }
        model->requests[*index] = (struct scaled_request){precedent.law, .copies = -1};
    }
    hmfree(precedents);
    scale_count(model, stack, witnesses);
    number_scratch(model, stack);
}

// The engine repeats these as they were in the base.
static uint64_t asked_beside(const struct sample *sample)
{
    const struct catalog *catalog = sample->workload.catalog;
    const struct gpu *gpu = &catalog->gpus[catalog->pools[sample->workload.pool].gpu];
    uint64_t bytes = 0;
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        const struct gpu *other = &catalog->gpus[catalog->pools[id].gpu];
        if (id != sample->workload.pool &&
            (other == gpu || (gpu->uuid && text_equal(gpu->uuid, other->uuid))))
            bytes += catalog->pools[id].peak.requested;
    }
    return bytes;
}

static struct law law_beside(const struct sample *base, const struct witness *witnesses)
{
    struct readings readings = {0};
    note(&readings, base, asked_beside(base));
    FOR_EACH (witness, witnesses)
        if (!witness->sample->failed)
            note(&readings, witness->sample, asked_beside(witness->sample));
    return law_through(readings.all, readings.count, false);
}

void model_build(const struct sample *samples, const struct sample *base, struct model *model)
{
    struct witness *witnesses = call_witnesses(samples, base);
    struct stack_requests *stacks = stacks_gather(base);
    *model = (struct model){base, .beside = law_beside(base, witnesses)};
    arrsetlen(model->requests, arrlenu(base->requests));
    for (ptrdiff_t i = 0; i < hmlen(stacks); i++)
        scale_stack(model, &stacks[i], witnesses);
    stacks_free(stacks);
    FOR_EACH (witness, witnesses) {
        free(witness->partners);
        stacks_free(witness->stacks);
    }
    arrfree(witnesses);
}

void model_free(struct model *model)
{
    arrfree(model->requests);
    arrfree(model->copies);
}

// From 0 to 1, and the same for a request in every step.
static double draw(const struct model *model, ptrdiff_t request, enum outlook outlook)
{
    const struct sampled_request *sampled = &model->base->requests[request];
    uint64_t key[] = {sampled->stack, sampled->bytes, (uint64_t)model->requests[request].scratch,
                      (uint64_t)outlook};
    return (double)(hash_bytes(key, sizeof key, 0) % 1021) / 1020;
}

double model_bytes(const struct model *model, ptrdiff_t request, double size, enum outlook outlook)
{
    const struct scaled_request *scaled = &model->requests[request];
    double bytes = law_at(&scaled->bytes, size),
           change = fabs(bytes - (double)model->base->requests[request].bytes);
    double doubt = doubts[scaled->bytes.basis], off = outlook * doubt;
    if (outlook >= OUTLOOK_DRAWN && (doubt || scaled->scratch))
        off = doubt ? (2 * draw(model, request, outlook) - 1) * doubt
                    : draw(model, request, outlook) * SCRATCH_SLACK;
    return MIN(MAX(bytes + off * change, 1), (double)CAPACITY_UNLIMITED);
}

bool model_is_exact(const struct model *model)
{
    FOR_EACH (request, model->requests)
        if (request->bytes.basis != LAW_EXACT)
            return false;
    return true;
}

double model_copies(const struct model *model, ptrdiff_t request, double size)
{
    int32_t at = model->requests[request].copies;
    return at < 0 ? 1 : law_at(&model->copies[at], size);
}
