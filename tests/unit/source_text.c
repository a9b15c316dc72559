// What is left of source code once it is blanked.
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "trace/model/source_text.h"

static void check(enum language language, const char *text, const char *wanted)
{
    char *blanked = malloc(source_blanked_size(text));
    source_blank(text, language, blanked);
    assert_string_equal(blanked, wanted);
    free(blanked);
}

static void python(void **state)
{
    check(LANGUAGE_PYTHON, "a = 'x#y' + \"it's\" # 'z", "a = '...' + \"...\" ");
    check(LANGUAGE_PYTHON, "f(''), g('\\\\', 1)", "f('...'), g('...', 1)");
    check(LANGUAGE_PYTHON, "a = '''x\n'y' # z\n''' + b\nc", "a = '...\n\n' + b\nc");
    check(LANGUAGE_PYTHON, "a = 'x\\\r\ny'\r\nb", "a = '...\n' \nb");
    check(LANGUAGE_PYTHON, "f\"{d[\"key\"]} {{\" + b", "f\"...\" + b");
    check(LANGUAGE_PYTHON, "if'{' in a: b", "if'...' in a: b");
    check(LANGUAGE_PYTHON, "a = 'open\nb", "a = '...'\nb");
    check(LANGUAGE_PYTHON, "'", "'...'");
    check(LANGUAGE_PYTHON, "a // b", "a // b");
}

static void c(void **state)
{
    check(LANGUAGE_C, "#define A \"x\" // y\\\nz\nb", "#define A \"...\" \n\nb");
    check(LANGUAGE_C, "a /* x\n\"y */ b /* z", "a \n b ");
    check(LANGUAGE_C, "f(1'000, '\"', 2)", "f(1'000, '...', 2)");
    check(LANGUAGE_C, "R\"end(x)\"\ny)end\" + b", "R\"...\n\" + b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(python), cmocka_unit_test(c)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
