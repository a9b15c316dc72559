#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "report/remedies/remedies.h"

#define GROWTH "export TF_FORCE_GPU_ALLOW_GROWTH="

static struct line_text limit_line(const struct catalog *catalog, row_id pool, uint64_t size)
{
    struct line_text line = {""};
    text_append(line.text, sizeof line.text,
                "tf.config.set_logical_device_configuration(tf.config.list_physical_devices(\"GPU\")[%d], "
                "[tf.config.LogicalDeviceConfiguration(memory_limit=%" PRIu64 ")])",
                catalog->gpus[catalog->pools[pool].gpu].ordinal, size / MIB);
    return line;
}

static void write_pool(char *lines, const struct workload *workload, const struct candidate *candidate,
                       uint64_t capacity)
{
    const char *share = strstr(candidate->config, "mem_fraction:");
    uint64_t size =
        share ? (uint64_t)(strtod(strchr(share, ':') + 1, NULL) * (double)capacity) : candidate->size;
    text_append(lines, WAY_LINES_SIZE, GROWTH "%s",
                text_has(candidate->config, "preallocate:false") ? "true" : "false");
    if (size)
        text_append(lines, WAY_LINES_SIZE, "\n%s", limit_line(workload->catalog, workload->pool, size).text);
}

static struct sizing size_pool(const struct catalog *catalog, row_id pool, uint64_t size)
{
    struct sizing sizing = {"TensorFlow's pool", {.line = limit_line(catalog, pool, size)}};
    struct line_text *config = &sizing.remedy.config;
    text_append(config->text, sizeof config->text, "memory_limit:%" PRIu64 "MiB", size / MIB);
    return sizing;
}

static const struct remedy growing = {{"allow_growth:true"}, {GROWTH "true"}};

const struct remedies tensorflow_remedies = {
    .ways = {{"bfc", .write = write_pool},
             {"async", "export TF_GPU_ALLOCATOR=cuda_malloc_async"},
             {"direct", "export TF_GPU_ALLOCATOR=cuda_malloc"}},
    .size = size_pool,
    .growing = &growing,
};
