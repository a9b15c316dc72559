#include "tests/unit/unit.h"

#include "lib/containers.h"
#include "lib/size.h"

static void aligned_addresses_spread_over_the_buckets(void **state)
{
    enum {
        BUCKETS = 1024
    };
    // A map, as in any program, so that the linker meets stb_ds's own hash too.
    struct {
        int key, value;
    } *map = NULL;
    hmput(map, 1, 1);
    hmfree(map);
    for (size_t words = 1; words <= 2; words++) {
        unsigned counts[BUCKETS] = {0};
        for (uint64_t i = 0; i < BUCKETS; i++) {
            uint64_t key[2] = {(2 * i + 1) * 2 * GIB};
            assert_in_range(++counts[stbds_hash_bytes(key, words * sizeof *key, 1) % BUCKETS], 1, 10);
        }
    }
}

UNIT_TESTS(cmocka_unit_test(aligned_addresses_spread_over_the_buckets))
