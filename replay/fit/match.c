#include "replay/fit/match.h"

#include <math.h>

#include "lib/containers.h"

enum {
    // Libraries add or drop a few requests here and there, so a short look ahead finds the way.
    WINDOW = 48,
    SKIP_COST = 1,
    NO_MATCH = -1000,
};

struct stack_requests *stacks_gather(const struct sample *sample)
{
    struct stack_requests *stacks = NULL;
    FOR_EACH (request, sample->requests) {
        if (hmgeti(stacks, request->stack) < 0)
            hmputs(stacks, ((struct stack_requests){request->stack}));
        struct stack_requests *stack = hmgetp(stacks, request->stack);
        arrput(stack->requests, (int32_t)(request - sample->requests));
        stack->largest = MAX(stack->largest, request->bytes);
    }
    struct holding *kept = heap_zeroed(hmlenu(stacks) + 1, sizeof *kept);
    FOR_EACH (move, sample->moves) {
        if (!move->site || move->type == EVENT_FREE)
            continue;
        const struct sampled_request *request = &sample->requests[move->index];
        ptrdiff_t at = hmgeti(stacks, request->stack);
        bool born = move->type == EVENT_ALLOCATE;
        kept[at].bytes += born ? request->bytes : -request->bytes;
        kept[at].count += request_is_brief(request) ? 0 : born ? 1 : UINT64_MAX;
        if (kept[at].bytes > stacks[at].kept.bytes) {
            stacks[at].kept = kept[at];
            stacks[at].kept_at = (int32_t)(move - sample->moves);
        }
    }
    free(kept);
    return stacks;
}

void stacks_free(struct stack_requests *stacks)
{
    for (ptrdiff_t i = 0; i < hmlen(stacks); i++)
        arrfree(stacks[i].requests);
    hmfree(stacks);
}

// What is left of one stack's requests in one run.
struct side {
    const struct sample *sample;
    const int32_t *next;
    int left;
};

static bool nearly(double a, double b)
{
    return fabs(a - b) <= 1e-9 * a;
}

// `ratio` is that of the two runs' sizes.
static bool is_lawful(const struct sampled_request *a, const struct sampled_request *b, double ratio)
{
    double growth = (double)a->bytes / (double)b->bytes;
    return growth == 1 || nearly(growth, ratio) || nearly(growth, ratio * ratio);
}

static int likeness(const struct sampled_request *a, const struct sampled_request *b, double ratio)
{
    bool lawful = is_lawful(a, b, ratio);
    bool same_life = a->bursts_lived == b->bursts_lived && request_is_brief(a) == request_is_brief(b);
    // With no stack to go by, all is one burst, and only sizes and lifetimes speak.
    bool known = a->site->stack || a->site->forward_stack || a->site->native_stack;
    if (!lawful &&
        !(known ? same_life || (a->bytes > b->bytes) == (ratio > 1) : a->requests_lived == b->requests_lived))
        return NO_MATCH;
    return 1 + 4 * lawful + 3 * same_life + (a->requests_lived == b->requests_lived) +
           2 * (a->burst == b->burst) + (a->tag && b->tag ? a->tag == b->tag ? 2 : -2 : 0);
}

// Takes the next of each side where nothing speaks against them, as for most requests.
static bool take_twins(struct side *one, struct side *other, int32_t *partners)
{
    const struct sampled_request *a = &one->sample->requests[*one->next],
                                 *b = &other->sample->requests[*other->next];
    if (request_is_brief(a) || a->tag != b->tag || a->burst != b->burst ||
        a->bursts_lived != b->bursts_lived ||
        !is_lawful(a, b, (double)one->sample->size / (double)other->sample->size))
        return false;
    partners[*one->next++] = *other->next++;
    one->left--;
    other->left--;
    return true;
}

// Aligns the next few of each side, and takes the first half of that alignment.
static void align_window(struct side *one, struct side *other, int32_t *partners)
{
    int rows = MIN(one->left, WINDOW), columns = MIN(other->left, WINDOW);
    double ratio = (double)one->sample->size / (double)other->sample->size;
    int best[WINDOW + 1][WINDOW + 1] = {{0}}; // from here to where either side runs out
    for (int i = rows - 1; i >= 0; i--)
        for (int j = columns - 1; j >= 0; j--) {
            int paired = best[i + 1][j + 1] + likeness(&one->sample->requests[one->next[i]],
                                                       &other->sample->requests[other->next[j]], ratio);
            best[i][j] = MAX(paired, MAX(best[i + 1][j], best[i][j + 1]) - SKIP_COST);
        }
    int i = 0, j = 0;
    while (i < MIN(rows, WINDOW / 2) && j < MIN(columns, WINDOW / 2)) {
        if (best[i][j] == best[i + 1][j + 1] + likeness(&one->sample->requests[one->next[i]],
                                                        &other->sample->requests[other->next[j]], ratio))
            partners[one->next[i++]] = other->next[j++];
        else if (best[i + 1][j] >= best[i][j + 1])
            i++;
        else
            j++;
    }
    *one = (struct side){one->sample, one->next + i, one->left - i};
    *other = (struct side){other->sample, other->next + j, other->left - j};
}

int32_t *match_requests(const struct sample *one, const struct sample *other)
{
    int32_t *partners = heap_zeroed(arrlenu(one->requests) + 1, sizeof *partners);
    for (ptrdiff_t i = 0; i < arrlen(one->requests); i++)
        partners[i] = -1;
    struct stack_requests *ours = stacks_gather(one), *theirs = stacks_gather(other);
    for (ptrdiff_t i = 0; i < hmlen(ours); i++) {
        const int32_t *rivals = hmgets(theirs, ours[i].key).requests;
        struct side left = {one, ours[i].requests, (int)arrlen(ours[i].requests)};
        struct side right = {other, rivals, (int)arrlen(rivals)};
        while (left.left && right.left)
            if (!take_twins(&left, &right, partners))
                align_window(&left, &right, partners);
    }
    stacks_free(ours);
    stacks_free(theirs);
    return partners;
}
