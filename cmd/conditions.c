#include "cmd/conditions.h"

#include <string.h>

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
