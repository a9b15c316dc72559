#include "tests/unit/unit.h"

#include <stdlib.h>

#include "lib/array.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/demangle.h"

static void sizes_are_read(void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"0", 0},
                {"1234", 1234},
                {"7 B", 7},
                {"1.5GiB", 3 * GIB / 2},
                {"512 mib", 512 * MIB},
                {"2k", 2048},
                {"3G", 3 * GIB},
                {"1KB", 1000},
                {"2.5 gb", 2500000000},
                {".5M", MIB / 2},
                {"1TiB", 1024 * GIB}};
    static const char *const bad[] = {"",       "GiB",    "-1",   "1.5",          "1e9", "1,000",
                                      "5 GiBs", "1.2.3M", "0x10", "99999999999T", "nan"};
    struct error error;
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(size_parse(good[i].text, &bytes, &error));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_true(!size_parse(bad[i], &bytes, &error) && text_has(error.message, bad[i]));
}

static void sizes_are_written(void **state)
{
    assert_string_equal(size_text(1023).text, "1023 B");
    assert_string_equal(size_text(64 * MIB).text, "64 MiB");
    assert_string_equal(size_text(5823791104).text, "5.42 GiB");
    assert_string_equal(count_text(999).text, "999");
    assert_string_equal(count_text(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void foreign_text_is_made_safe(void **state)
{
    char text[] = "\033[2J é模😀 \xc2\x9b \xff \xed\xa0\x80 \xe6\xa8";
    assert_string_equal(text_clean(text), "?[2J é模😀 ?? ? ??? ??");
}

static void symbols_are_shortened(void **state)
{
    static const char *const cases[][2] = {
        {"main", "main"},
        {"_ZN2at6native12_GLOBAL__N_13runIfEEvRKNS_6TensorE", "at::native::run"},
        {"_ZNK3c104StepclEi", "c10::Step::operator()"},
        {"_ZN3c10lsERSoi", "c10::operator<<"},
        {"_Z5scalePf", "scale"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *name = demangle(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
        free(name);
    }
}

UNIT_TESTS(cmocka_unit_test(sizes_are_read), cmocka_unit_test(sizes_are_written),
           cmocka_unit_test(foreign_text_is_made_safe), cmocka_unit_test(symbols_are_shortened))
