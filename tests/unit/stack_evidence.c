// A stack as evidence is short, and keeps what a reader would look for.
#include "tests/unit/unit.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "report/findings/stack.h"
#include "trace/model/lines.h"

#define PACKAGES "/env/site-packages/"

// The frames come outermost first, and end with a blank one.
static void assert_shown(const struct frame *frames, const char *expected)
{
    struct catalog catalog;
    catalog_init(&catalog);
    struct site site = {0};
    for (; frames->file; frames++, site.stack++) {
        arrput(catalog.frames, *frames);
        arrput(catalog.stacks, ((struct stack){site.stack, site.stack + 1}));
    }
    site.line = line_choose(&catalog, &site);
    struct finding finding = {0};
    say_stack(&catalog, &site, "From", &finding);
    char shown[1000] = "";
    FOR_EACH (line, finding.evidence)
        text_append(shown, sizeof shown, "%s\n", *line);
    assert_string_equal(shown, expected);
    finding_free(&finding);
    catalog_free(&catalog);
}

static void plumbing_is_folded(void **state)
{
    assert_shown((struct frame[]){{"job.py", "main", .line = 35},
                                  {PACKAGES "lib/trainer.py", "train", .line = 1},
                                  {PACKAGES "lib/trainer.py", "step", .line = 2},
                                  {PACKAGES "torch/nn/modules/module.py", "_call_impl", .line = 3},
                                  {PACKAGES "lib/generic.py", "wrapper", .line = 4},
                                  {PACKAGES "lib/loss.py", "loss", .line = 5},
                                  {PACKAGES "torch/nn/functional.py", "cross_entropy", .line = 6},
                                  {0}},
                 "From job.py:35 in main > lib/trainer.py:2 in step > lib/loss.py:5 in loss.\n");
}

static void a_lone_line_is_not_repeated(void **state)
{
    assert_shown((struct frame[]){{"job.py", .line = 1}, {PACKAGES "torch/nn/functional.py"}, {0}}, "");
}

static void a_long_stack_keeps_its_ends_and_the_users_line(void **state)
{
    assert_shown((struct frame[]){{"a.py"},
                                  {"b.py"},
                                  {"c.py"},
                                  {"d.py"},
                                  {"mine.py"},
                                  {PACKAGES "e.py"},
                                  {PACKAGES "f.py"},
                                  {PACKAGES "g.py"},
                                  {PACKAGES "h.py"},
                                  {PACKAGES "i.py"},
                                  {PACKAGES "j.py"},
                                  {0}},
                 "From a.py:0 > b.py:0 > ... > mine.py:0 > ... > g.py:0 > h.py:0 > i.py:0 > j.py:0.\n");
}

UNIT_TESTS(cmocka_unit_test(plumbing_is_folded), cmocka_unit_test(a_lone_line_is_not_repeated),
           cmocka_unit_test(a_long_stack_keeps_its_ends_and_the_users_line))
