// Files pair by the ends of their paths. Within a function, lines are aligned in order, as two sequences are,
// by what they allocate and how far they lie from their neighbours. A line that is left over then pairs with
// one that allocates just the same anywhere in its file.
#include "report/job/matching.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

struct line {
    const struct amount *amount;
    char *file;
    uint64_t number; // or the offset in a binary
    bool backward;
    const char *file_was; // for a new line: its file in the old run, or null
    struct line *partner;
};

// Takes apart what line_text wrote.
static struct line parse(const struct amount *amount)
{
    struct line line = {amount, heap_copy(amount->name), .backward = text_ends(amount->name, " (backward)")};
    char *colon = strrchr(line.file, ':'), *plus = strrchr(line.file, '+');
    char *mark = text_starts(plus, "+0x") && (!colon || plus > colon) ? plus : colon;
    if (mark) {
        line.number = strtoull(mark + 1, NULL, 0);
        *mark = '\0';
    }
    return line;
}

static int compare_functions(const struct line *one, const struct line *two)
{
    int order = strcmp(one->amount->detail ? one->amount->detail : "",
                       two->amount->detail ? two->amount->detail : "");
    return order ? order : COMPARE(one->backward, two->backward);
}

static int by_place(const void *a, const void *b)
{
    const struct line *one = a, *two = b;
    int order = strcmp(one->file, two->file);
    order = order ? order : compare_functions(one, two);
    return order ? order : COMPARE(one->number, two->number);
}

static struct line *parse_all(const struct amount *amounts)
{
    struct line *lines = NULL;
    FOR_EACH (amount, amounts)
        arrput(lines, parse(amount));
    ARRAY_SORT(lines, by_place);
    return lines;
}

static bool allocate_alike(const struct line *old, const struct line *new)
{
    return old->amount->peak == new->amount->peak && old->amount->count == new->amount->count &&
           old->backward == new->backward;
}

// Lines that follow each other in a sorted list.
struct span {
    struct line *first;
    ptrdiff_t count;
};

static struct span span_from(struct line *first, const struct line *lines, bool one_function)
{
    struct span span = {first, 1};
    while (first + span.count < lines + arrlen(lines) && text_equal(first->file, first[span.count].file) &&
           !(one_function && compare_functions(first, first + span.count)))
        span.count++;
    return span;
}

static struct span *spans_of(struct line *lines, bool functions)
{
    struct span *spans = NULL;
    for (ptrdiff_t i = 0; i < arrlen(lines); i += arrlast(spans).count)
        arrput(spans, span_from(&lines[i], lines, functions));
    return spans;
}

// How many names two paths share at their ends.
static int shared_names(const char *one, const char *two)
{
    int names = 0;
    for (size_t i = strlen(one), j = strlen(two); i && j && one[i - 1] == two[j - 1]; i--, j--)
        names += (i == 1 || one[i - 2] == '/') && (j == 1 || two[j - 2] == '/');
    return names;
}

// The path decides. What the lines allocate breaks a tie, and finds a file that was renamed.
static int64_t file_likeness(struct span old, struct span new)
{
    int64_t alike = 0;
    for (ptrdiff_t i = 0; i < old.count; i++)
        for (ptrdiff_t j = 0; j < new.count; j++)
            alike += old.first[i].number && new.first[j].number &&
                     !compare_functions(&old.first[i], &new.first[j]) &&
                     allocate_alike(&old.first[i], &new.first[j]);
    int64_t names = shared_names(old.first->file, new.first->file);
    return names << 33 | (int64_t)text_equal(old.first->file, new.first->file) << 32 | alike;
}

struct candidate {
    int64_t likeness;
    struct span *old, *new;
};

static int likeliest_first(const void *a, const void *b)
{
    const struct candidate *one = a, *two = b;
    int order = COMPARE(two->likeness, one->likeness);
    order = order ? order : COMPARE(one->old, two->old);
    return order ? order : COMPARE(one->new, two->new);
}

static void pair_files(struct line *old_lines, struct line *new_lines)
{
    struct span *olds = spans_of(old_lines, false), *news = spans_of(new_lines, false);
    struct candidate *candidates = NULL;
    FOR_EACH (old, olds)
        FOR_EACH (new, news)
            arrput(candidates, ((struct candidate){file_likeness(*old, *new), old, new}));
    ARRAY_SORT(candidates, likeliest_first);
    FOR_EACH (pair, candidates) {
        if (!pair->likeness || !pair->old->count || !pair->new->count)
            continue;
        for (ptrdiff_t j = 0; j < pair->new->count; j++)
            pair->new->first[j].file_was = pair->old->first->file;
        pair->old->count = pair->new->count = 0;
    }
    arrfree(candidates);
    arrfree(olds);
    arrfree(news);
}

// The distance to the next line of the span, which is 0 at either end.
static uint64_t gap_after(struct span span, ptrdiff_t at)
{
    return at < 0 || at + 1 == span.count ? 0 : span.first[at + 1].number - span.first[at].number;
}

static int line_likeness(struct span old, ptrdiff_t i, struct span new, ptrdiff_t j)
{
    const struct amount *was = old.first[i].amount, *is = new.first[j].amount;
    return 2 + 4 * (was->peak == is->peak) + (was->count == is->count) +
           (old.first[i].number == new.first[j].number) + (gap_after(old, i - 1) == gap_after(new, j - 1)) +
           (gap_after(old, i) == gap_after(new, j));
}

static void pair_lines(struct line *old, struct line *new)
{
    old->partner = new;
    new->partner = old;
}

static void align(struct span old, struct span new)
{
    // The best score for the lines from i and from j on.
    int(*best)[new.count + 1] = heap_zeroed((size_t)old.count + 1, sizeof *best);
    for (ptrdiff_t i = old.count; i--;)
        for (ptrdiff_t j = new.count; j--;)
            best[i][j] =
                MAX(line_likeness(old, i, new, j) + best[i + 1][j + 1], MAX(best[i + 1][j], best[i][j + 1]));
    for (ptrdiff_t i = 0, j = 0; i < old.count && j < new.count;) {
        if (best[i][j] == line_likeness(old, i, new, j) + best[i + 1][j + 1])
            pair_lines(&old.first[i++], &new.first[j++]);
        else if (best[i][j] == best[i + 1][j])
            i++;
        else
            j++;
    }
    free(best);
}

static void align_functions(struct line *old_lines, struct line *new_lines)
{
    struct span *olds = spans_of(old_lines, true), *news = spans_of(new_lines, true);
    FOR_EACH (old, olds)
        FOR_EACH (new, news)
            if (text_equal(old->first->file, new->first->file_was) &&
                !compare_functions(old->first, new->first))
                align(*old, *new);
    arrfree(olds);
    arrfree(news);
}

static bool are_twins(const struct line *old, const struct line *new)
{
    return text_equal(old->file, new->file_was) && allocate_alike(old, new);
}

static bool is_settled(const struct line *line)
{
    return line->partner && allocate_alike(line, line->partner);
}

// Whether an unsettled line of the other run allocates just what this one does.
static bool has_twin(const struct line *line, const struct line *others, bool is_old)
{
    FOR_EACH (other, others)
        if (!is_settled(other) && (is_old ? are_twins(line, other) : are_twins(other, line)))
            return true;
    return false;
}

// An alignment keeps the order, so it takes lines that changed places for lines that changed size.
static void follow_moves(struct line *olds, struct line *news)
{
    struct line **was_with = NULL;
    FOR_EACH (old, olds) {
        bool doubtful = old->partner && !is_settled(old) && has_twin(old, news, true) &&
                        has_twin(old->partner, olds, false);
        arrput(was_with, doubtful ? old->partner : NULL);
        if (doubtful) {
            old->partner->partner = NULL;
            old->partner = NULL;
        }
    }
    FOR_EACH (old, olds)
        FOR_EACH (new, news)
            if (!old->partner && !new->partner && are_twins(old, new))
                pair_lines(old, new);
    for (ptrdiff_t i = 0; i < arrlen(was_with); i++)
        if (was_with[i] && !was_with[i]->partner && !olds[i].partner)
            pair_lines(&olds[i], was_with[i]);
    arrfree(was_with);
}

static void free_lines(struct line *lines)
{
    FOR_EACH (line, lines)
        free(line->file);
    arrfree(lines);
}

ptrdiff_t *lines_match(const struct amount *old, const struct amount *new)
{
    struct line *olds = parse_all(old), *news = parse_all(new);
    pair_files(olds, news);
    align_functions(olds, news);
    follow_moves(olds, news);
    ptrdiff_t *matches = heap_zeroed(arrlenu(new) + 1, sizeof *matches);
    FOR_EACH (line, news)
        matches[line->amount - new] = line->partner ? line->partner->amount - old : -1;
    free_lines(olds);
    free_lines(news);
    return matches;
}
