#include "report/render/tests.h"

#include "lib/containers.h"
#include "lib/size.h"

enum {
    MOST_SHOWN = 10
};

static int highest_first(const void *a, const void *b)
{
    const struct test_use *one = a, *two = b;
    return one->peak != two->peak ? COMPARE(two->peak, one->peak) : strcmp(one->name, two->name);
}

static int most_left_first(const void *a, const void *b)
{
    const struct test_use *one = a, *two = b;
    int order = COMPARE(two->kept + two->left, one->kept + one->left);
    return order ? order : strcmp(one->name, two->name);
}

static struct test_use *ranked(const struct job *job, int (*compare)(const void *, const void *))
{
    struct test_use *tests = NULL;
    FOR_EACH (test, job->tests)
        arrput(tests, *test);
    ARRAY_SORT(tests, compare);
    return tests;
}

static void say_peaks(struct document *document, const struct test_use *tests)
{
    document_heading(document, "Tests by their own peak, of %s", count_text(arrlenu(tests)).text);
    document_table(document, "rl", "peak", "test");
    for (ptrdiff_t i = 0; i < MIN(arrlen(tests), MOST_SHOWN) && tests[i].peak; i++) {
        document_cell(document, "%s", size_text(tests[i].peak).text);
        document_cell(document, "%s", tests[i].name);
    }
    document_end_table(document);
}

static void say_left(struct document *document, const struct test_use *tests)
{
    document_heading(document, "Tests by what they leave behind");
    document_table(document, "rrll", "left", "to the end", "test", "most from");
    for (ptrdiff_t i = 0; i < MIN(arrlen(tests), MOST_SHOWN) && tests[i].left; i++) {
        document_cell(document, "%s", size_text(tests[i].left).text);
        document_cell(document, "%s", size_text(tests[i].kept).text);
        document_cell(document, "%s", tests[i].name);
        document_cell(document, "%s", tests[i].line);
    }
    document_end_table(document);
}

void section_tests(struct document *document, const struct job *job)
{
    struct test_use *by_peak = ranked(job, highest_first), *by_left = ranked(job, most_left_first);
    if (by_peak && by_peak->peak)
        say_peaks(document, by_peak);
    if (by_left && by_left->left)
        say_left(document, by_left);
    arrfree(by_peak);
    arrfree(by_left);
}

void json_tests(cJSON *object, const struct job *job)
{
    cJSON *list = cJSON_AddArrayToObject(object, "tests");
    struct test_use *tests = ranked(job, highest_first);
    FOR_EACH (test, tests) {
        cJSON *entry = json_append_object(list);
        json_text(entry, "name", test->name);
        json_count(entry, "peak_bytes", test->peak);
        json_count(entry, "left_bytes", test->left);
        json_count(entry, "kept_bytes", test->kept);
        json_text(entry, "location", test->line);
    }
    arrfree(tests);
}
