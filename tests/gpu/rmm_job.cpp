// A C++ program on RMM, which prints RMM's own figures. usage: rmm_job pool|capped|arena MIB
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include <rmm/cuda_stream.hpp>
#include <rmm/device_buffer.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <rmm/mr/statistics_resource_adaptor.hpp>

constexpr size_t MIB = 1 << 20;

// Mixed sizes on two streams, of which a few dozen are live at once.
static void churn(rmm::mr::statistics_resource_adaptor &counted)
{
    rmm::cuda_stream other;
    const cuda::stream_ref streams[] = {cudaStreamLegacy, cudaStreamLegacy, other.value()};
    std::mt19937 choose(1);
    std::vector<rmm::device_buffer> kept;
    for (int i = 0; i < 900; i++) {
        const size_t most = size_t{1} << (8 + choose() % 19), size = 1 + choose() % most;
        kept.emplace_back(size, streams[choose() % 3], counted); // requests
        if (kept.size() > 60)
            kept.erase(kept.begin() + choose() % 60);
    }
}

template <typename Resource, typename Size> static void run(Resource &resource, Size reserved)
{
    rmm::mr::statistics_resource_adaptor counted{resource};
    churn(counted);
    std::printf("{\"requests\": %ld, \"in_use\": %ld, \"reserved\": %zu}\n",
                counted.get_allocations_counter().total, counted.get_bytes_counter().peak, reserved());
}

int main(int, char **arguments)
try {
    const std::string kind = arguments[1];
    const size_t size = std::stoul(arguments[2]) * MIB;
    if (kind == "arena") {
        rmm::mr::arena_memory_resource arena{rmm::mr::cuda_memory_resource{}, size};
        run(arena, [&] { return size; });
    } else {
        const auto maximum = kind == "capped" ? std::optional{size} : std::nullopt;
        rmm::mr::pool_memory_resource pool{rmm::mr::cuda_memory_resource{}, size, maximum}; // made
        run(pool, [&] { return pool.pool_size(); });
    }
} catch (const std::bad_alloc &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
