// Every strategy, on both devices, under seeded random load.
#include "tests/unit/unit.h"

#include "lib/containers.h"
#include "lib/cuda.h"
#include "replay/strategy/strategy.h"

enum {
    SEEDS = 6,
    STEPS = 4000,
    PRIVATE_POOLS = 3,
};

#define CAPACITY (3 * GIB)

struct held {
    struct request request;
    struct grant grant;
};

struct load {
    const struct strategy *strategy;
    struct device device;
    void *pool;
    struct held *held;
    uint64_t live, refusals, random;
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

static bool inside(const struct range *ranges, size_t count, uint64_t address, uint64_t size)
{
    for (size_t i = 0; i < count; i++)
        if (address >= ranges[i].key && address + size <= ranges[i].key + ranges[i].size)
            return true;
    return false;
}

static void check_grant(const struct load *load, const struct held *fresh)
{
    const struct device *device = &load->device;
    uint64_t start = fresh->grant.address, size = fresh->request.size;
    assert_int_equal(start % 256, 0);
    assert_true((load->strategy->is_the_drivers && device->backend->real) ||
                inside(device->segments, hmlenu(device->segments), start, size) ||
                inside(device->reservations, arrlenu(device->reservations), start, size));
    FOR_EACH (other, load->held)
        assert_true(start + size <= other->grant.address ||
                    other->grant.address + other->request.size <= start);
}

static void allocate(struct load *load)
{
    struct held fresh = {.request = {.size = 1 + below(load, UINT64_C(1) << (9 + below(load, 21))),
                                     .stream = below(load, 3),
                                     .private_pool = below(load, 10) ? 0 : 1 + below(load, PRIVATE_POOLS)}};
    if (!load->strategy->allocate(load->pool, &fresh.request, &fresh.grant)) {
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
    load->strategy->free(load->pool, load->held[at].grant);
    load->live -= load->held[at].request.size;
    arrdelswap(load->held, at);
}

static void trim(struct load *load, uint64_t closed)
{
    for (uint64_t pool = 1; load->strategy->close_private_pool && pool <= closed; pool++)
        load->strategy->close_private_pool(load->pool, pool);
    if (load->strategy->trim)
        load->strategy->trim(load->pool, 0);
}

static struct score run(const struct strategy *strategy, const char *config, struct backend *backend,
                        uint64_t seed)
{
    struct load load = {.strategy = strategy, .random = seed};
    struct error error;
    device_init(&load.device, backend, seed % 3, CAPACITY);
    load.device.limit = seed % 2 ? 2 * GIB : SIZE_UNLIMITED;
    load.pool = strategy->create(&load.device);
    assert_true(strategy_configure(strategy, load.pool, config, &error));
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = below(&load, 200);
        if (choice == 0)
            trim(&load, below(&load, PRIVATE_POOLS));
        else if (choice < 106 || !arrlen(load.held))
            allocate(&load);
        else
            release(&load);
        assert_in_range(load.device.reserved, load.live, CAPACITY);
    }
    while (arrlen(load.held))
        release(&load);
    trim(&load, PRIVATE_POOLS);
    assert_false(load.device.broken);
    assert_int_equal(load.device.reserved, 0);
    assert_true(strategy->keeps_addresses || !arrlen(load.device.reservations));
    assert_true(load.refusals > 0);
    strategy->destroy(load.pool);
    device_destroy(&load.device);
    arrfree(load.held);
    return (struct score){load.device.peak_reserved, load.device.takes, load.refusals};
}

static void conforms(const struct strategy *strategy, const char *config)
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
        if (!strategy->is_the_drivers)
            assert_memory_equal(&simulated, &real, sizeof real);
        // The first run leaves the ballast, and no later one may leave more.
        assert_int_equal(cuda.cuMemGetInfo(seed ? &free_after : &free_before, &total), CUDA_SUCCESS);
        assert_in_range(seed ? free_after : free_before, free_before, CAPACITY + 128 * MIB);
    }
    gpu->close(gpu);
}

static void every_strategy(void **state)
{
    for (const struct strategy *const *strategy = strategies; *strategy; strategy++)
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

UNIT_TESTS(cmocka_unit_test(every_strategy), cmocka_unit_test(every_pytorch_setting))
