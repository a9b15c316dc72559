// What `tune` may choose for a framework, its remedies can say.
#include "tests/unit/unit.h"

#include "replay/tune/frameworks.h"
#include "report/remedies/table.h"

static void every_option_has_a_way(void **state)
{
    for (enum framework_id id = 0; id < FRAMEWORK_COUNT; id++) {
        const struct remedies *remedies = remedies_of(id);
        for (const struct tuning_option *option = tunings[id].options; option->strategy; option++)
            assert_non_null(remedies_way(remedies, option->strategy));
        assert_int_equal(tunings[id].can_cap, remedies->cap != NULL);
        assert_int_equal(tunings[id].can_release, remedies->release != NULL);
    }
}

static void findings_get_what_they_rely_on(void **state)
{
    for (enum framework_id id = 0; id < FRAMEWORK_COUNT; id++) {
        const struct remedies *remedies = remedies_of(id);
        if (frameworks[id].sized_once)
            assert_true(remedies->size && remedies_way(remedies, "direct")->line);
        if (remedies->against_fragmentation || remedies->paging)
            assert_true(remedies->settings_line);
        if (remedies->less_fragmenting)
            assert_non_null(remedies_way(remedies, remedies->less_fragmenting)->line);
    }
}

UNIT_TESTS(cmocka_unit_test(every_option_has_a_way), cmocka_unit_test(findings_get_what_they_rely_on))
