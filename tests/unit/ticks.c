#include "tests/unit/unit.h"

#include <stdlib.h>
#include <time.h>

// A processor with three ticks to the nanosecond, and a clock that can be set.
static uint64_t tick_count;
static int64_t clock_offset_ns = INT64_C(1700000000) * 1000000000;
static unsigned readings;

static int64_t true_ns(void)
{
    return clock_offset_ns + (int64_t)(tick_count / 3);
}

static int read_fake_clock(struct timespec *time)
{
    readings++;
    *time = (struct timespec){true_ns() / 1000000000, true_ns() % 1000000000};
    return 0;
}

#define clock_gettime(clock, time) read_fake_clock(time)
#define __builtin_ia32_rdtsc() tick_count // NOLINT(bugprone-reserved-identifier)
#include "trace/recorder/core/ticks.c"    // NOLINT(bugprone-suspicious-include)

// Asks every 5 microseconds, and gives the largest error in them.
static int64_t worst_error_us(int times)
{
    int64_t worst = 0;
    while (times--) {
        tick_count += 15000;
        int64_t error = llabs(ticks_to_us(tick_count) - true_ns() / 1000);
        worst = error > worst ? error : worst;
    }
    return worst;
}

static void keeps_time_with_few_readings(void **state)
{
    assert_in_range(worst_error_us(1000), 0, 1);
    readings = 0;
    assert_in_range(worst_error_us(10000), 0, 1);
    assert_in_range(readings, 1, 200);
}

static void follows_a_clock_that_is_set(void **state)
{
    for (int64_t step_s = -3600; step_s <= 3600; step_s += 7200) {
        clock_offset_ns += step_s * 1000000000;
        worst_error_us(100);
        assert_in_range(worst_error_us(1000), 0, 1);
    }
}

static void a_number_that_is_no_tick_gives_the_present(void **state)
{
    worst_error_us(1000);
    assert_int_equal(ticks_to_us(0), true_ns() / 1000);
    assert_int_equal(ticks_to_us(UINT64_MAX / 2), true_ns() / 1000);
    assert_in_range(worst_error_us(1000), 0, 1);
}

UNIT_TESTS(cmocka_unit_test(keeps_time_with_few_readings), cmocka_unit_test(follows_a_clock_that_is_set),
           cmocka_unit_test(a_number_that_is_no_tick_gives_the_present))
