// A C++ program whose first call of CUDA makes its RMM resource.
// usage: rmm_program pool|arena|nested|empty MIB [uncaught]
#include <string>

#include "tests/standin/rmm/rmm.h"

using Pool = rmm::mr::detail::pool_memory_resource_impl;
using Arena = rmm::mr::detail::arena_memory_resource_impl;

constexpr size_t MIB = 1 << 20;

static void run(const std::string &kind, size_t size)
{
    if (kind == "arena") {
        Arena arena({}, size, false);
        arena.deallocate_sync(arena.allocate_sync(1000, 256), 1000, 256); // from the arena
        return;
    }
    Pool pool(kind == "empty" ? 0 : size, size);
    if (kind == "nested") {
        Pool inner(8 * MIB, {}, &pool);
        inner.deallocate(inner.allocate(500), 500);
    }
    pool.deallocate(pool.allocate(1000), 1000); // small
    if (kind == "pool")
        pool.allocate(100 * MIB); // large
}

int main(int count, char **arguments)
{
    const size_t size = std::stoul(arguments[2]) * MIB;
    if (count > 3) {
        run(arguments[1], size);
        return 0;
    }
    try {
        run(arguments[1], size);
    } catch (const std::exception &) {
        return 1;
    }
}
