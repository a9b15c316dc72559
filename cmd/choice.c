#include "cmd/choice.h"

#include <strings.h>

#include "cmd/cli.h"

bool cli_take_gpu(struct replay_options *options, const char *value, struct error *error)
{
    bool uuid = !strncasecmp(value, "GPU-", 4) || !strncasecmp(value, "MIG-", 4);
    options->gpu_uuid = uuid ? value : NULL;
    return uuid || cli_number(value, &options->gpu, error);
}
