// How each strategy's time per request grows with its live blocks. usage: build/tests/strategy_bench
// [STRATEGY]
//
// Twice the blocks are requested and a random half freed, which leaves the free lists long. Then the time is
// taken of freeing a random block and requesting another, with an empty_cache now and then. Large heaps miss
// the CPU's caches, so the first row is the same work on one balanced tree: that is what a logarithm looks
// like here.
#include <stdio.h>
#include <time.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/allocator.h"

enum {
    FEWEST = 1000,
    MOST = 1000000,
    ROUNDS = 200000,
    TRIM_EVERY = 1000,
    STREAMS = 4,
};

struct held {
    struct gpumem_request request;
    struct gpumem_grant grant;
};

static uint64_t below(uint64_t bound)
{
    static uint64_t state;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (state >> 24) % bound;
}

static double cpu_ns(void)
{
    return (double)clock() * 1e9 / CLOCKS_PER_SEC;
}

static struct held take(struct allocator *allocator)
{
    static uint64_t now_us;
    uint64_t size = 1 + below(below(16) ? 64 * KIB : 24 * MIB);
    struct held held = {
        {.size = size, .stream = below(STREAMS), .free_stream = below(STREAMS), .time_us = now_us += 20}};
    if (!allocator_allocate(allocator, &held.request, &held.grant)) {
        fprintf(stderr, "%s ran out of memory\n", allocator->strategy->name);
        exit(1);
    }
    return held;
}

static double time_strategy(const struct gpumem_strategy *strategy, size_t live)
{
    struct device device;
    struct allocator allocator = {strategy, &device};
    struct held *held = NULL;
    device_init(&device, backend_sim(), PLACE_SCATTERED, CAPACITY_UNLIMITED);
    allocator_create(&allocator);
    if (!allocator_start(&allocator))
        exit(1);
    while (arrlenu(held) < 2 * live)
        arrput(held, take(&allocator));
    while (arrlenu(held) > live) {
        size_t at = below(arrlenu(held));
        allocator_free(&allocator, &held[at].request, held[at].grant);
        arrdelswap(held, at);
    }
    allocator_trim(&allocator, 0);
    double began = cpu_ns();
    for (int round = 1; round <= ROUNDS; round++) {
        struct held *chosen = &held[below(live)];
        allocator_free(&allocator, &chosen->request, chosen->grant);
        *chosen = take(&allocator);
        if (round % TRIM_EVERY == 0)
            allocator_trim(&allocator, 0);
    }
    double spent = cpu_ns() - began;
    allocator_destroy(&allocator);
    device_destroy(&device);
    arrfree(held);
    return spent / ROUNDS;
}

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
static void print_row(const struct gpumem_strategy *strategy)
{
    double first = 0, last = 0;
    printf("%-12s", strategy ? strategy->name : "(a tree)");
    for (size_t live = FEWEST; live <= MOST; live *= 10) {
        last = strategy ? time_strategy(strategy, live) : time_tree(live);
        first = live == FEWEST ? last : first;
        printf("%10.0f", last);
        fflush(stdout);
    }
    printf("%9.1fx\n", last / first);
}

int main(int count, char **arguments)
{
    printf("ns of CPU for a request and a free, by live blocks\n%-12s", "");
    for (size_t live = FEWEST; live <= MOST; live *= 10)
        printf("%10s", count_text(live).text);
    printf("%10s\n", "growth");
    print_row(NULL);
    for (const struct gpumem_strategy *const *strategy = strategies; *strategy; strategy++)
        if (count < 2 || text_equal(arguments[1], (*strategy)->name))
            print_row(*strategy);
}
