// How each strategy's time per request grows with its live blocks.
//
// usage: build/tests/strategy_bench [STRATEGY [PATTERN]]
#include <stdio.h>
#include <time.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/engine/allocator.h"

enum {
    FEWEST = 1000,
    MOST = 1000000,
    ROUNDS = 50000,
    STREAMS = 4,
};

#define TIB (1024 * GIB)
#define CAPACITY (256 * TIB)
#define SPAN (16 * TIB)
// A strategy that walks its blocks is not waited for.
#define PATIENCE_NS 2e9

struct held {
    struct gpumem_request request;
    struct gpumem_grant grant;
};

struct bench {
    struct allocator allocator;
    struct held *held;
    uint64_t now_us, requests;
};

struct pattern {
    const char *name, *summary;
    void (*prepare)(struct bench *bench, size_t live);
    void (*round)(struct bench *bench);
};

static uint64_t below(uint64_t bound)
{
    static uint64_t state;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (state >> 24) % MAX(bound, 1);
}

static double cpu_ns(void)
{
    return (double)clock() * 1e9 / CLOCKS_PER_SEC;
}

static struct held take(struct bench *bench, uint64_t size, uint64_t stream)
{
    struct held held = {{.size = size, .stream = stream, .time_us = bench->now_us += 20}};
    bench->requests++;
    if (!allocator_allocate(&bench->allocator, &held.request, &held.grant)) {
        fprintf(stderr, "%s ran out of memory\n", bench->allocator.strategy->name);
        exit(1);
    }
    return held;
}

static void give(struct bench *bench, struct held held, uint64_t stream)
{
    held.request.free_stream = stream;
    allocator_free(&bench->allocator, &held.request, held.grant);
}

static struct held take_any(struct bench *bench)
{
    uint64_t size = 1 + below(below(16) ? 64 * KIB : 24 * MIB);
    return take(bench, size, below(STREAMS));
}

static void prepare_random(struct bench *bench, size_t live)
{
    while (arrlenu(bench->held) < 2 * live)
        arrput(bench->held, take_any(bench));
    while (arrlenu(bench->held) > live) {
        size_t at = below(arrlenu(bench->held));
        give(bench, bench->held[at], below(STREAMS));
        arrdelswap(bench->held, at);
    }
}

static void replace_random(struct bench *bench)
{
    struct held *chosen = &bench->held[below(arrlenu(bench->held))];
    give(bench, *chosen, below(STREAMS));
    *chosen = take_any(bench);
}

// The live blocks stay for good, with a hole beside each.
static void make_holes(struct bench *bench, size_t live, uint64_t pin, uint64_t hole)
{
    for (size_t i = 0; i < live; i++) {
        take(bench, pin, 0);
        arrput(bench->held, take(bench, hole, 0));
    }
    FOR_EACH (held, bench->held)
        give(bench, *held, 0);
}

static void prepare_small_holes(struct bench *bench, size_t live)
{
    make_holes(bench, live, 512, KIB);
}

// Many of these are larger than a page of expandable segments, and yet hold no whole one.
static void prepare_large_holes(struct bench *bench, size_t live)
{
    make_holes(bench, live, 2 * MIB, 24 * MIB);
}

static void miss_every_hole(struct bench *bench)
{
    give(bench, take(bench, 2 * KIB, 0), 0);
}

static void grow_and_trim(struct bench *bench)
{
    give(bench, take(bench, 50 * MIB, 0), 0);
    allocator_release_idle(&bench->allocator, 0);
}

// A strategy that takes this size has just 4 KiB left beside the holes.
static void prepare_full_pool(struct bench *bench, size_t live)
{
    struct error error;
    char *size = heap_format("initial_pool_size:%zu", (size_t)(live * (512 + KIB) + 4 * KIB));
    allocator_destroy(&bench->allocator);
    device_clear(bench->allocator.device);
    allocator_create(&bench->allocator);
    if (!allocator_follow(&bench->allocator, size, "", &error) || !allocator_start(&bench->allocator))
        exit(1);
    free(size);
    prepare_small_holes(bench, live);
}

// Each stream in turn needs two neighbours that were freed on different streams.
static void merge_across_streams(struct bench *bench)
{
    for (uint64_t stream = 0; stream < 2; stream++) {
        struct held lower = take(bench, 2 * KIB, stream), upper = take(bench, 2 * KIB, stream);
        give(bench, lower, 0);
        give(bench, upper, 1);
        give(bench, take(bench, 4 * KIB, stream), stream);
    }
}

static const struct pattern patterns[] = {
    {"random", "any block is freed and another requested, so most of the time is the CPU's cache misses",
     prepare_random, replace_random},
    {"holes", "a free hole lies beside each live block, and no request fits one", prepare_small_holes,
     miss_every_hole},
    {"trims", "the same with large holes, and an empty_cache after each request", prepare_large_holes,
     grow_and_trim},
    {"streams", "the same in a full pool, where two streams need each other's frees", prepare_full_pool,
     merge_across_streams},
};

static double time_strategy(const struct gpumem_strategy *strategy, const struct pattern *pattern,
                            size_t live)
{
    struct backend backend = *backend_sim();
    struct device device;
    struct bench bench = {{strategy, &device}};
    backend.size = SPAN;
    device_init(&device, &backend, PLACE_DESCENDING, CAPACITY);
    allocator_create(&bench.allocator);
    if (!allocator_start(&bench.allocator))
        exit(1);
    pattern->prepare(&bench, live);
    // The first round also deals with what the preparation left, once the GPU has had time to pass those
    // frees.
    bench.now_us += UINT64_C(1) << 40;
    pattern->round(&bench);
    bench.requests = 0;
    double began = cpu_ns();
    for (int round = 1; round <= ROUNDS && (round % 256 || cpu_ns() - began < PATIENCE_NS); round++)
        pattern->round(&bench);
    double spent = cpu_ns() - began;
    allocator_destroy(&bench.allocator);
    device_destroy(&device);
    arrfree(bench.held);
    return spent / (double)bench.requests;
}

// One removal and one insertion at a random place: what a logarithm looks like with cache misses.
static double time_tree(size_t live)
{
    struct ranges tree = {0};
    for (size_t i = 0; i < live; i++)
        ranges_add(&tree, (struct range){i, 1});
    double began = cpu_ns();
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t address = below(live);
        ranges_remove(&tree, ranges_find(&tree, address, 1));
        ranges_add(&tree, (struct range){address, 1});
    }
    double spent = cpu_ns() - began;
    ranges_clear(&tree);
    return spent / ROUNDS;
}

// Null is the tree.
static void print_row(const struct gpumem_strategy *strategy, const struct pattern *pattern)
{
    double first = 0, last = 0;
    printf("%-12s", strategy ? strategy->name : "(a tree)");
    for (size_t live = FEWEST; live <= MOST; live *= 10) {
        last = strategy ? time_strategy(strategy, pattern, live) : time_tree(live);
        first = live == FEWEST ? last : first;
        printf("%10.0f", last);
        fflush(stdout);
    }
    printf("%9.1fx\n", last / first);
}

static void print_table(const struct pattern *pattern, const char *only)
{
    printf("\n%s: %s\n%-12s", pattern->name, pattern->summary, "");
    for (size_t live = FEWEST; live <= MOST; live *= 10)
        printf("%10s", count_text(live).text);
    printf("%10s\n", "growth");
    if (pattern->round == replace_random)
        print_row(NULL, NULL);
    for (const struct gpumem_strategy *const *strategy = strategies; *strategy; strategy++)
        if (!only || text_equal(only, (*strategy)->name))
            print_row(*strategy, pattern);
}

int main(int count, char **arguments)
{
    puts("ns of CPU for a request and its free, by live blocks. The logarithm grows 2.0x; a walk, 1000x.");
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (count < 3 || text_equal(arguments[2], patterns[i].name))
            print_table(&patterns[i], count > 1 ? arguments[1] : NULL);
}
