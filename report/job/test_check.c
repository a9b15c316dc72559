#include "report/job/test_check.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "report/job/tests.h"

enum {
    MOST_NAMED = 10
};

struct grown_test {
    uint64_t bytes;
    const char *text;
};

// Small tensors wait for Python's collector of cycles, which runs at other moments after any edit.
static bool has_grown(const struct check_options *options, uint64_t old, uint64_t new)
{
    return new > checks_allowed_after(options, old) && new - old >= MIB;
}

// A cache that is filled once moves between tests with their order, and the suite then keeps no more.
static struct grown_test compare(struct job *job, const struct check_options *options,
                                 const struct test_use *old, const struct test_use *new, bool keeps_more)
{
    if (keeps_more && has_grown(options, old->kept, new->kept))
        return (struct grown_test){
            new->kept - old->kept,
            job_format(job, "%s leaves %s more behind, from %s to %s, most of it from %s", new->name,
                       size_text(new->kept - old->kept).text, size_text(old->kept).text,
                       size_text(new->kept).text, new->line)};
    if (has_grown(options, old->peak, new->peak) &&
        has_grown(options, sub_saturating(old->peak, old->kept), new->peak - new->kept))
        return (struct grown_test){new->peak - old->peak,
                                   job_format(job, "the peak of %s grew by %s, from %s to %s", new->name,
                                              size_text(new->peak - old->peak).text,
                                              size_text(old->peak).text, size_text(new->peak).text)};
    return (struct grown_test){0};
}

static int most_first(const void *a, const void *b)
{
    const struct grown_test *one = a, *two = b;
    return one->bytes != two->bytes ? COMPARE(two->bytes, one->bytes) : strcmp(one->text, two->text);
}

void test_check_judge(struct check *check, struct job *job, const struct check_options *options)
{
    struct grown_test *grown = NULL;
    const struct test_use *largest_new = NULL;
    size_t compared = 0;
    bool keeps_more = tests_kept(job) > tests_kept(options->baseline);
    FOR_EACH (test, job->tests) {
        const struct test_use *old = tests_find(options->baseline, test->name);
        struct grown_test growth =
            old ? compare(job, options, old, test, keeps_more) : (struct grown_test){0};
        if (growth.text)
            arrput(grown, growth);
        if (!old && (!largest_new || test->peak > largest_new->peak))
            largest_new = test;
        compared += old != NULL;
    }
    ARRAY_SORT(grown, most_first);
    check->verdict = grown ? VERDICT_FAILED : VERDICT_PASSED;
    check->summary = grown ? grown->text
                           : job_format(job, "no test grew by more than is allowed, of %s in both runs",
                                        count_text(compared).text);
    for (ptrdiff_t i = 1; i < MIN(arrlen(grown), MOST_NAMED); i++)
        arrput(check->remarks, grown[i].text);
    if (arrlen(grown) > MOST_NAMED)
        arrput(check->remarks, job_format(job, "and %td more grew", arrlen(grown) - MOST_NAMED));
    if (largest_new)
        arrput(check->remarks,
               job_format(job, "not in the baseline: %s; the largest is %s, with a peak of %s",
                          count_text(arrlenu(job->tests) - compared).text, largest_new->name,
                          size_text(largest_new->peak).text));
    arrfree(grown);
}
