// Every strategy, on both devices, under seeded random load.
#include "tests/unit/unit.h"

#include "lib/containers.h"
#include "lib/cuda.h"
#include "replay/engine/allocator.h"

enum {
    SEEDS = 6,
    STEPS = 4000,
    PRIVATE_POOLS = 3,
};

#define CAPACITY (3 * GIB)

struct held {
    struct gpumem_request request;
    struct gpumem_grant grant;
};

struct load {
    struct device device;
    struct allocator allocator;
    struct held *held;
    uint64_t live, refusals, random, now_us;
};

// What a run comes to, which must not depend on the device.
struct score {
    uint64_t peak, takes, refusals;
};

static uint64_t below(struct load *load, uint64_t bound)
{
    load->random = load->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (load->random >> 24) % bound;
}

// The engine's own checks run too. This one does not lean on its tree.
static void check_grant(const struct load *load, const struct held *fresh)
{
    uint64_t start = fresh->grant.address, size = fresh->request.size;
    FOR_EACH (other, load->held)
        assert_true(start + size <= other->grant.address ||
                    other->grant.address + other->request.size <= start);
}

static void allocate(struct load *load)
{
    struct held fresh = {.request = {.size = 1 + below(load, UINT64_C(1) << (9 + below(load, 21))),
                                     .stream = below(load, 3),
                                     .time_us = load->now_us += below(load, 1000),
                                     .private_pool = below(load, 10) ? 0 : 1 + below(load, PRIVATE_POOLS)}};
    if (!allocator_allocate(&load->allocator, &fresh.request, &fresh.grant)) {
        load->refusals++;
        return;
    }
    check_grant(load, &fresh);
    arrput(load->held, fresh);
    load->live += fresh.request.size;
}

static void release(struct load *load)
{
    size_t at = below(load, arrlenu(load->held));
    load->held[at].request.free_stream = below(load, 3);
    allocator_free(&load->allocator, &load->held[at].request, load->held[at].grant);
    load->live -= load->held[at].request.size;
    arrdelswap(load->held, at);
}

static void trim(struct load *load, uint64_t closed)
{
    for (uint64_t pool = 1; pool <= closed; pool++)
        allocator_close_private_pool(&load->allocator, pool);
    allocator_release_idle(&load->allocator, 0);
}

// With nothing live, a pool gives all back. One that never does has its largest segment in one piece again.
static void check_emptied(struct load *load)
{
    struct gpumem_request request = {0};
    struct gpumem_grant grant;
    uint64_t takes = load->device.takes;
    trim(load, PRIVATE_POOLS);
    if (load->allocator.strategy->trim) {
        assert_int_equal(load->device.reserved, 0);
        assert_true(load->allocator.strategy == &async_strategy || !ranges_first(&load->device.reservations));
    }
    for (const struct range *segment = ranges_first(&load->device.held); segment;
         segment = ranges_find(&load->device.held, range_end(segment), SIZE_UNLIMITED * 2))
        request.size = MAX(request.size, round_down(segment->size, GPUMEM_ALIGNMENT));
    assert_true(!request.size || allocator_allocate(&load->allocator, &request, &grant));
    assert_int_equal(load->device.takes, takes);
}

static struct score run(const struct gpumem_strategy *strategy, const char *config, struct backend *backend,
                        uint64_t seed)
{
    struct call_watch watch = {0};
    struct load load = {.allocator = {strategy, &load.device, &watch}, .random = seed};
    struct error error;
    device_init(&load.device, backend, seed % 3, CAPACITY);
    load.device.limit = seed % 2 ? 2 * GIB : SIZE_UNLIMITED;
    allocator_create(&load.allocator);
    assert_true(allocator_configure(&load.allocator, config, NULL, &error) &&
                allocator_start(&load.allocator));
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = below(&load, 200);
        if (choice == 0)
            trim(&load, below(&load, PRIVATE_POOLS));
        else if (choice < 106 || !arrlen(load.held))
            allocate(&load);
        else
            release(&load);
        assert_in_range(load.device.reserved, load.live, MIN(load.device.limit, CAPACITY));
    }
    while (arrlen(load.held))
        release(&load);
    check_emptied(&load);
    allocator_destroy(&load.allocator);
    device_clear(&load.device);
    assert_string_equal(load.device.error.message, "");
    assert_int_equal(load.device.reserved, 0);
    assert_true(load.refusals > 0);
    device_destroy(&load.device);
    arrfree(load.held);
    return (struct score){load.device.peak_reserved, load.device.takes, load.refusals};
}

static void conforms(const struct gpumem_strategy *strategy, const char *config)
{
    struct cuda cuda;
    struct backend *gpu;
    struct gpu_state state;
    struct error error;
    size_t free_before, free_after, total;
    assert_true(cuda_load(&cuda, &error) && backend_cuda_open(0, false, &state, &gpu, &error));
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct score simulated = run(strategy, config, backend_sim(), seed),
                     real = run(strategy, config, gpu, seed);
        if (strategy != &async_strategy)
            assert_memory_equal(&simulated, &real, sizeof real);
        // The first run leaves the ballast, and no later one may leave more.
        assert_int_equal(cuda.cuMemGetInfo(seed ? &free_after : &free_before, &total), CUDA_SUCCESS);
        assert_in_range(seed ? free_after : free_before, free_before, CAPACITY + 128 * MIB);
    }
    gpu->close(gpu);
}

static void every_strategy(void **state)
{
    for (const struct gpumem_strategy *const *strategy = strategies; *strategy; strategy++)
        conforms(*strategy, NULL);
}

static void every_pytorch_setting(void **state)
{
    static const char *const configs[] = {
        "max_split_size_mb:64,max_non_split_rounding_mb:40",
        "roundup_power2_divisions:[16:1,64:8,>:2]",
        "garbage_collection_threshold:0.4,large_segment_size_mb:12",
    };
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        conforms(&caching_strategy, configs[i]);
        conforms(&expandable_strategy, configs[i]);
    }
}

static void the_settings_of_rmm_and_xla(void **state)
{
    conforms(&rmm_pool_strategy, "initial_pool_size:0");
    conforms(&rmm_pool_strategy, "initial_pool_size:1MiB,maximum_pool_size:1.5GiB");
    conforms(&rmm_arena_strategy, "arena_size:700MiB");
    conforms(&bfc_strategy, "preallocate:false,mem_fraction:1");
    conforms(&bfc_strategy,
             "preallocate:false,memory_limit:1G,garbage_collection:true,fragmentation_fraction:0.001");
}

UNIT_TESTS(cmocka_unit_test(every_strategy), cmocka_unit_test(every_pytorch_setting),
           cmocka_unit_test(the_settings_of_rmm_and_xla))
