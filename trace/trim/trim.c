#include "trace/trim/trim.h"

#include "lib/size.h"
#include "trace/trim/state.h"

enum {
    MOST_SPANS = 64,
    MOST_HALVINGS = 4,
    BYTES_A_ROW = 32,
    // However much else there is, the latest events stay whole: one for so many bytes of the limit.
    BYTES_A_WHOLE_EVENT = 256,
    BYTES_A_DETAIL = 1 << 16,
    LEAST_DETAIL = 64,
};

// Room for the next commit.
#define MOST_MARGIN (8 * MIB)
// A trim holds up the collector, so it takes small steps.
#define STEP (32 * MIB)
#define READERS_GRACE GIB

int trim_compare_events(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static bool thin_until(struct writer *writer, struct trim_budget *budget, int64_t cut, struct error *error)
{
    struct trace *trace;
    if (!trace_open(writer_path(writer), &trace, error))
        return false;
    struct trim trim = {.catalog = trace_catalog(trace),
                        .cut = cut,
                        .stride = 1,
                        .detail = MAX(budget->most_bytes / BYTES_A_DETAIL, LEAST_DETAIL)};
    // Powers of two, so that each trim's moments are among those of the one before.
    while (cut / trim.stride >= MOST_SPANS >> budget->halvings)
        trim.stride *= 2;

    struct thinning *result = &trim.result;
    bool ok = keep_moments(trace, &trim, error) && keep_measurements(trace, &trim, error) &&
              rows_choose(trace, &trim, error);
    trace_close(trace);
    ok = ok && writer_thin(writer, cut, result, error);
    budget->kept_rows = arrlenu(result->allocations) + arrlenu(result->events) + arrlenu(result->added);
    arrfree(trim.moments);
    arrfree(trim.driver_moments);
    hmfree(trim.pinned);
    usage_free(&trim.usage);
    arrfree(result->allocations);
    arrfree(result->events);
    arrfree(result->added);
    return ok;
}

// Drops history until the trace is down to `goal`, and then evenly spaced moments. Those go first where what
// is thin takes over half.
static bool shrink(struct writer *writer, struct trim_budget *budget, uint64_t goal, uint64_t *used,
                   struct error *error)
{
    const struct run *run = &writer_catalog(writer)->run;
    int64_t furthest = run->last_event - (int64_t)(budget->most_bytes / BYTES_A_WHOLE_EVENT);
    while (*used > goal && furthest > 0) {
        bool spent = run->trimmed_event >= furthest;
        if (spent && budget->halvings == MOST_HALVINGS)
            break;
        if (budget->halvings < MOST_HALVINGS && (spent || budget->kept_rows * BYTES_A_ROW > goal / 2))
            budget->halvings++;
        uint64_t thin = MIN(budget->kept_rows * BYTES_A_ROW, *used - 1), over = *used - goal + goal / 128;
        double share = MIN((double)over / (double)(*used - thin) * 1.25, 1.0);
        int64_t cut =
            run->trimmed_event + (int64_t)((double)(run->last_event - run->trimmed_event) * share) + 1;
        if (!thin_until(writer, budget, MAX(MIN(cut, furthest), run->trimmed_event), error) ||
            !writer_used_bytes(writer, used, error))
            return false;
    }
    return true;
}

static bool make_room(struct writer *writer, struct trim_budget *budget, bool being_read, struct error *error)
{
    uint64_t limit = budget->most_bytes + budget->excess, full = limit - MIN(limit / 8, MOST_MARGIN), used;
    if (!writer_used_bytes(writer, &used, error))
        return false;
    if (used <= full + (being_read ? READERS_GRACE : 0))
        return true;
    // Each trim reads all that is thin again, so it frees at least as much.
    uint64_t goal = full - MIN(MAX(STEP, budget->kept_rows * BYTES_A_ROW), full / 8);
    if (!shrink(writer, budget, goal, &used, error))
        return false;
    if (used > limit) {
        if (!budget->excess)
            writer_note(writer, 0, false,
                        "the trace outgrows %s: its stacks and live allocations alone need more",
                        size_text(budget->most_bytes).text);
        budget->excess = used + used / 2 - budget->most_bytes;
    }
    return writer_give_back(writer, limit, error);
}

bool trim_to_fit(struct writer *writer, struct trim_budget *budget, bool being_read, struct error *error)
{
    bool ok = !budget->most_bytes || make_room(writer, budget, being_read, error);
    // A kill may have come between a trim and the commit of its note.
    if (writer_catalog(writer)->run.trimmed_event && !budget->noted) {
        budget->noted = true;
        writer_note(
            writer, 0, false,
            "the trace is trimmed to stay within %s: its older history keeps only peaks, failures and "
            "totals, so a replay under other settings is approximate",
            size_text(budget->most_bytes).text);
    }
    return ok;
}
