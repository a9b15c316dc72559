#include "report/job/tests.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/lines.h"

void tests_take(struct job *job, const struct report *report)
{
    FOR_EACH (run, report->suite.runs) {
        struct test_use use = run->use;
        use.name = job_text(job, use.name);
        if (run->site)
            use.line = job_text(job, line_text(report->catalog, run->site->line, run->site->backward).text);
        arrput(job->tests, use);
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct test_use *)a)->name, ((const struct test_use *)b)->name);
}

void tests_finish(struct job *job)
{
    ARRAY_SORT(job->tests, by_name);
    size_t count = 0;
    FOR_EACH (test, job->tests) {
        if (!count || job->tests[count - 1].name != test->name)
            job->tests[count++] = *test;
        struct test_use *first = &job->tests[count - 1];
        *first = (struct test_use){test->name, MAX(first->peak, test->peak), MAX(first->left, test->left),
                                   MAX(first->kept, test->kept),
                                   test->left > first->left ? test->line : first->line};
    }
    if (job->tests)
        arrsetlen(job->tests, count);
}

const struct test_use *tests_find(const struct job *job, const char *name)
{
    return job->tests ? bsearch(&(struct test_use){name}, job->tests, arrlenu(job->tests), sizeof *job->tests,
                                by_name)
                      : NULL;
}

uint64_t tests_kept(const struct job *job)
{
    uint64_t kept = 0;
    FOR_EACH (test, job->tests)
        kept += test->kept;
    return kept;
}
