#include "report/remedies/table.h"

#include "lib/containers.h"
#include "lib/heap.h"
#include "lib/text.h"
#include "report/remedies/devices.h"

static const struct remedies *const table[FRAMEWORK_COUNT] = {
    [FRAMEWORK_PYTORCH] = &pytorch_remedies, [FRAMEWORK_CUPY] = &cupy_remedies,
    [FRAMEWORK_DRIVER] = &driver_remedies,   [FRAMEWORK_RMM] = &rmm_remedies,
    [FRAMEWORK_JAX] = &jax_remedies,         [FRAMEWORK_TENSORFLOW] = &tensorflow_remedies,
    [FRAMEWORK_JULIA] = &julia_remedies,
};

const struct remedies *remedies_of(enum framework_id framework)
{
    static const struct remedies none;
    return table[framework] ? table[framework] : &none;
}

enum framework_id remedies_client(const struct catalog *catalog, const struct site *site)
{
    for (enum framework_id id = 0; site->kind == KIND_ASYNC && id < FRAMEWORK_COUNT; id++) {
        const char *module = remedies_of(id)->over_driver.module;
        if (module && stack_enters(catalog, site->native_stack, module))
            return id;
    }
    return FRAMEWORK_NONE;
}

const char *remedies_release(const struct catalog *catalog, row_id process, enum framework_id framework,
                             bool python)
{
    FOR_EACH (site, python && frameworks[framework].is_driver ? catalog->sites : NULL) {
        enum framework_id client = site->process == process ? remedies_client(catalog, site) : FRAMEWORK_NONE;
        if (client)
            return remedies_of(client)->over_driver.release;
    }
    const struct remedies *remedies = remedies_of(framework);
    return python || !remedies->native_release ? remedies->release : remedies->native_release;
}

const struct way *remedies_way(const struct remedies *remedies, const char *strategy)
{
    for (const struct way *way = remedies->ways; way->strategy; way++)
        if (text_equal(way->strategy, strategy))
            return way;
    return NULL;
}

const char *remedies_way_line(const struct way *way, const struct catalog *catalog, row_id pool)
{
    return way->native_line && pool_is_native(catalog, pool) ? way->native_line : way->line;
}

bool remedies_size_first(const struct site *site, uint64_t size, struct sizing *sizing)
{
    for (enum framework_id id = 0; id < FRAMEWORK_COUNT; id++)
        if (remedies_of(id)->size_first && remedies_of(id)->size_first(site, size, sizing))
            return true;
    return false;
}

char *remedies_lines(const struct workload *workload, const struct candidate *candidate, uint64_t capacity)
{
    const struct catalog *catalog = workload->catalog;
    const struct gpu *gpu = &catalog->gpus[catalog->pools[workload->pool].gpu];
    const struct remedies *remedies = remedies_of(workload->framework);
    const struct way *way = candidate->recipe ? remedies_way(remedies, candidate->strategy->name) : NULL;
    char lines[WAY_LINES_SIZE] = "";
    if (way && way->write)
        way->write(lines, workload, candidate, capacity);
    if (way && way->line)
        text_append(lines, sizeof lines, "%s", remedies_way_line(way, catalog, workload->pool));
    if (candidate->pool_limit)
        text_append(lines, sizeof lines, "%s%s", *lines ? "\n" : "",
                    remedies->cap(gpu, workload->python, candidate->pool_limit, capacity).text);
    char *text = *lines ? heap_copy(lines) : NULL;
    devices_aim(catalog, catalog->pools[workload->pool].gpu, &text);
    return text;
}
