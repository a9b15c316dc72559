#include "report/remedies/rmm.h"

#include <inttypes.h>

#include "lib/text.h"

struct rmm_choice {
    bool arena, managed, native;
    bool capped;      // a pool's maximum is its initial size
    const char *size; // as an expression
};

static struct line_text line_for(struct rmm_choice choice)
{
    struct line_text line = {""};
    if (choice.native)
        text_append(line.text, sizeof line.text, "rmm::mr::%s{rmm::mr::%s_memory_resource{}, %s%s%s};",
                    choice.arena ? "arena_memory_resource arena" : "pool_memory_resource pool",
                    choice.managed ? "managed" : "cuda", choice.size,
                    choice.capped && !choice.arena ? ", " : "",
                    choice.capped && !choice.arena ? choice.size : "");
    else if (choice.arena)
        text_append(
            line.text, sizeof line.text,
            "rmm.mr.set_current_device_resource(rmm.mr.ArenaMemoryResource(rmm.mr.%sMemoryResource(), arena_size=%s))",
            choice.managed ? "Managed" : "Cuda", choice.size);
    else
        text_append(line.text, sizeof line.text,
                    "rmm.reinitialize(pool_allocator=True, %sinitial_pool_size=%s%s%s)",
                    choice.managed ? "managed_memory=True, " : "", choice.size,
                    choice.capped ? ", maximum_pool_size=" : "", choice.capped ? choice.size : "");
    return line;
}

void rmm_write_pool(char *lines, const struct workload *workload, const struct candidate *candidate,
                    uint64_t capacity)
{
    char size[32] = "";
    bool native = pool_is_native(workload->catalog, workload->pool);
    text_append(size, sizeof size, "%" PRIu64 "%s", candidate->size / MIB, native ? "UL << 20" : " * 2**20");
    struct rmm_choice choice = {.arena = candidate->strategy == &rmm_arena_strategy,
                                .managed = pool_is_managed(workload->catalog, workload->pool),
                                .native = native,
                                .size = size};
    text_append(lines, WAY_LINES_SIZE, "%s", line_for(choice).text);
}

static struct sizing sizing_of(bool arena, bool managed, bool native, uint64_t size)
{
    char bytes[32] = "";
    text_append(bytes, sizeof bytes, "%" PRIu64, size);
    struct rmm_choice choice = {
        .arena = arena, .managed = managed, .native = native, .capped = true, .size = bytes};
    struct sizing sizing = {arena ? "RMM's arena" : "RMM's pool", {.line = line_for(choice)}};
    struct line_text *config = &sizing.remedy.config;
    if (arena)
        text_append(config->text, sizeof config->text, "arena_size:%" PRIu64 "MiB", size / MIB);
    else
        text_append(config->text, sizeof config->text,
                    "initial_pool_size:%" PRIu64 "MiB,maximum_pool_size:%" PRIu64 "MiB", size / MIB,
                    size / MIB);
    return sizing;
}

static struct sizing size_pool(const struct catalog *catalog, row_id pool, uint64_t size)
{
    return sizing_of(text_equal(catalog->pools[pool].strategy, "rmm-arena"), pool_is_managed(catalog, pool),
                     pool_is_native(catalog, pool), size);
}

static struct line_text uncapped(const struct catalog *catalog, row_id pool, uint64_t size)
{
    char bytes[32] = "";
    text_append(bytes, sizeof bytes, "%" PRIu64, size);
    struct rmm_choice choice = {
        .managed = pool_is_managed(catalog, pool), .native = pool_is_native(catalog, pool), .size = bytes};
    return text_equal(catalog->pools[pool].strategy, "rmm-arena") ? (struct line_text){""} : line_for(choice);
}

static bool size_first(const struct site *site, uint64_t size, struct sizing *sizing)
{
    bool arena = text_equal(site->call, CALL_RMM_ARENA);
    *sizing = sizing_of(arena, false, site->native_stack && !site->stack, size);
    return arena || text_equal(site->call, CALL_RMM_POOL);
}

const struct remedies rmm_remedies = {
    .ways = {{"rmm-pool", .write = rmm_write_pool},
             {"rmm-arena", .write = rmm_write_pool},
             {"async",
              "rmm.mr.set_current_device_resource(rmm.mr.CudaAsyncMemoryResource(initial_pool_size=0))",
              .native_line = "rmm::mr::set_current_device_resource(rmm::mr::cuda_async_memory_resource{});"},
             {"direct", "rmm.reinitialize(pool_allocator=False)",
              .native_line = "rmm::mr::set_current_device_resource(rmm::mr::cuda_memory_resource{});"}},
    .size = size_pool,
    .uncapped = uncapped,
    .size_first = size_first,
};
