// A program that calls pickle.dump on one open file again and again leaves many pickles in it.
#include <ctype.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/snapshot/snapshot.h"

enum {
    MOST_PICKLES = 10000,
    // PyTorch turns its ticks into times anew for each snapshot, so one entry's times differ a little.
    MOST_DRIFT_US = 1000,
};

// Passes over padding. `more` says whether anything else follows.
static bool find_next(struct input *input, bool *more, struct error *error)
{
    for (;;) {
        const uint8_t *bytes;
        size_t size, blank = 0;
        if (!input_peek(input, &bytes, &size, error))
            return false;
        while (blank < size && (!bytes[blank] || isspace(bytes[blank])))
            blank++;
        input_skip(input, blank);
        *more = blank < size;
        if (*more || !size)
            return true;
    }
}

static bool same_entry(const struct entry *a, const struct entry *b)
{
    return a->type == b->type && a->address == b->address && a->size == b->size &&
           llabs(a->time_us - b->time_us) <= MOST_DRIFT_US;
}

// Whether the later one has all the history of the earlier one.
static bool continues(const struct snapshot *earlier, const struct snapshot *later)
{
    bool has_history = false;
    FOR_EACH (history, earlier->histories) {
        const struct entry *longer =
            history->device < arrlen(later->histories) ? later->histories[history->device].entries : NULL;
        for (ptrdiff_t i = 0; i < arrlen(history->entries); i++)
            if (i == arrlen(longer) || !same_entry(&history->entries[i], &longer[i]))
                return false;
        has_history |= arrlen(history->entries) > 0;
    }
    return has_history;
}

struct tally {
    size_t pickles, snapshots, read;
    bool broken;
    struct error first_refusal, breakage;
};

static void read_next(struct input *input, struct snapshot_file *file, struct tally *tally)
{
    struct snapshot next = {0};
    struct error error;
    tally->pickles++;
    if (snapshot_read(input, &next, &error)) {
        file->incomplete |= tally->snapshots++ && !continues(&file->snapshot, &next);
        tally->read = tally->pickles;
        snapshot_free(&file->snapshot);
        file->snapshot = next;
        return;
    }
    if (tally->pickles == 1)
        tally->first_refusal = error;
    if ((tally->broken = !next.pickle))
        tally->breakage = error;
    snapshot_free(&next);
}

static void remark(struct snapshot_file *file, const struct tally *tally)
{
    text_append(file->remark, sizeof file->remark, "the file holds %s pickles, and only number %s is read",
                count_text(tally->pickles).text, count_text(tally->read).text);
    if (file->incomplete)
        text_append(
            file->remark, sizeof file->remark,
            "; an earlier snapshot has what this one lacks, so give each a file of its own to read them all");
    else if (tally->snapshots > 1)
        text_append(file->remark, sizeof file->remark, "; it has all the history of the earlier snapshots");
    if (tally->broken)
        text_append(file->remark, sizeof file->remark, "; the last cannot be read: %s",
                    tally->breakage.message);
    else if (tally->snapshots == 1)
        text_append(file->remark, sizeof file->remark, "; no other is a snapshot");
    file->incomplete |= tally->broken;
}

bool snapshot_file_read(struct input *input, struct snapshot_file *file, struct error *error)
{
    struct tally tally = {0};
    for (bool more = true; more && !tally.broken;) {
        if (tally.pickles == MOST_PICKLES)
            return FAIL(error, "it holds over %s pickles", count_text(MOST_PICKLES).text);
        read_next(input, file, &tally);
        if (!tally.broken && !find_next(input, &more, error))
            return false;
    }
    bool exhausted = tally.broken && tally.breakage.fault == FAULT_MACHINE;
    if (!tally.snapshots || exhausted) {
        *error = exhausted ? tally.breakage : tally.first_refusal;
        return false;
    }
    if (tally.pickles > 1)
        remark(file, &tally);
    return true;
}
