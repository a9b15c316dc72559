#include "cmd/conditions.h"

#include <string.h>
#include <strings.h>

#include "lib/text.h"

static bool take_device(struct replay_options *options, const char *value, struct error *error)
{
    options->device = text_equal(value, "auto")  ? DEVICE_AUTO
                      : text_equal(value, "sim") ? DEVICE_SIM
                                                 : DEVICE_CUDA;
    if (text_starts(value, "cuda:"))
        return cli_number(value + strlen("cuda:"), &options->cuda_ordinal, error);
    return options->device != DEVICE_CUDA || text_equal(value, "cuda") ||
           FAIL(error, "unknown device '%s'; the devices are auto, sim, cuda and cuda:N", value);
}

bool cli_gpu(const char *value, int *ordinal, const char **uuid_start, struct error *error)
{
    bool uuid = !strncasecmp(value, "GPU-", 4) || !strncasecmp(value, "MIG-", 4);
    *uuid_start = uuid ? value : NULL;
    return uuid || cli_number(value, ordinal, error);
}

bool cli_size(const char *value, uint64_t *bytes, struct error *error)
{
    return size_parse(value, bytes, error) && (*bytes || FAIL(error, "the size '%s' must be above 0", value));
}

bool cli_condition(struct replay_options *options, int option, const char *value, struct error *error)
{
    switch (option) {
    case 'd':
        return take_device(options, value, error);
    case 'C':
        return cli_size(value, &options->capacity, error);
    case 'r':
        return cli_number(value, &options->rank, error);
    case 'g':
        return cli_gpu(value, &options->gpu, &options->gpu_uuid, error);
    default:
        options->pool = value;
        return true;
    }
}
