// The engine on made-up events, with no trace behind them.
#include "tests/unit/unit.h"

#include <string.h>

#include "lib/containers.h"
#include "replay/engine/engine.h"

enum {
    REQUEST_SITE = 1,
    LIBRARY_SITE,
};

struct feed {
    struct catalog catalog;
    struct engine *engine;
    int64_t number;
};

static void begin(struct feed *script, const char *config)
{
    struct catalog *catalog = &script->catalog;
    *script = (struct feed){0};
    catalog_init(catalog);
    arrput(catalog->processes, (struct process){0});
    arrput(catalog->gpus, ((struct gpu){.process = 1, .total_bytes = GIB}));
    catalog_add_pool(catalog, (struct pool){1, FRAMEWORK_PYTORCH, POOL_PYTORCH, "caching"});
    arrput(catalog->sites, ((struct site){.process = 1, .gpu = 1, .pool = 1, .kind = KIND_REQUEST}));
    arrput(catalog->sites,
           ((struct site){.process = 1, .gpu = 1, .kind = KIND_PLAIN, .entry = "cublasCreate"}));
    struct replay_spec spec = {.pool = 1, .strategy = &caching_strategy, .config = config};
    script->engine = engine_create(catalog, &spec, backend_sim(), PLACE_DESCENDING);
}

static bool send(struct feed *script, struct event event)
{
    event.number = ++script->number;
    return engine_follow(script->engine, &event);
}

static bool request(struct feed *script, enum event_type type, size_t slot, uint64_t size)
{
    struct allocation allocation = {.size = size, .site = &script->catalog.sites[REQUEST_SITE], .slot = slot};
    return send(script, (struct event){
                            .type = type, .site = allocation.site, .size = size, .allocation = &allocation});
}

static struct run_result finish(struct feed *script)
{
    struct run_result result;
    assert_true(engine_finish(script->engine, &result, &(struct error){0}));
    catalog_free(&script->catalog);
    return result;
}

static void freed_memory_is_used_again(void **state)
{
    struct feed script;
    begin(&script, NULL);
    assert_true(request(&script, EVENT_ALLOCATE, 7, 600 * MIB));
    assert_true(request(&script, EVENT_FREE, 7, 600 * MIB));
    assert_true(request(&script, EVENT_COMPLETE, 7, 600 * MIB));
    assert_int_equal(engine_unused_slot(script.engine), 8);
    assert_true(request(&script, EVENT_ALLOCATE, 8, 500 * MIB));
    struct run_result result = finish(&script);
    assert_int_equal(result.outcome, OUTCOME_OK);
    assert_int_equal(result.last.requested, 500 * MIB);
    assert_int_equal(result.peak.reserved, 600 * MIB);
}

static void events_after_a_failure_are_ignored(void **state)
{
    struct feed script;
    begin(&script, NULL);
    assert_true(request(&script, EVENT_ALLOCATE, 0, 600 * MIB));
    assert_false(request(&script, EVENT_ALLOCATE, 1, 500 * MIB));
    assert_false(request(&script, EVENT_ALLOCATE, 2, 100 * MIB));
    struct run_result result = finish(&script);
    assert_int_equal(result.outcome, OUTCOME_OOM);
    assert_int_equal(result.requests, 1);
    assert_int_equal(result.failure.event, 2);
    assert_int_equal(result.failure.size, 500 * MIB);
}

static void a_failure_takes_the_status_of_the_library_above_it(void **state)
{
    struct feed script;
    begin(&script, NULL);
    const struct site *site = &script.catalog.sites[LIBRARY_SITE];
    assert_true(
        send(&script, (struct event){.type = EVENT_FAILURE, .site = site, .size = 2 * GIB, .status = 2}));
    assert_false(send(&script, (struct event){.type = EVENT_LIBRARY_FAILURE,
                                              .site = site,
                                              .status = 3,
                                              .text = "CUBLAS_STATUS_ALLOC_FAILED"}));
    struct run_result result = finish(&script);
    assert_int_equal(result.failure.event, 1);
    assert_string_equal(result.failure.status_name, "CUBLAS_STATUS_ALLOC_FAILED");
}

static void a_refused_setting_is_reported_at_the_finish(void **state)
{
    struct feed script;
    struct error error;
    begin(&script, "colour:red");
    assert_false(request(&script, EVENT_ALLOCATE, 0, MIB));
    assert_false(engine_finish(script.engine, &(struct run_result){0}, &error));
    assert_non_null(strstr(error.message, "has no setting 'colour'"));
    catalog_free(&script.catalog);
}

UNIT_TESTS(cmocka_unit_test(freed_memory_is_used_again), cmocka_unit_test(events_after_a_failure_are_ignored),
           cmocka_unit_test(a_failure_takes_the_status_of_the_library_above_it),
           cmocka_unit_test(a_refused_setting_is_reported_at_the_finish))
