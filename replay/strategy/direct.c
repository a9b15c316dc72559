#include "replay/strategy/strategy.h"

static void *create(struct device *device)
{
    return device;
}

static void destroy(void *device)
{
}

static bool allocate(void *device, const struct request *request, struct grant *grant)
{
    if (device_allocate(device, request->size, &grant->address))
        return true;
    // A real cudaFree waits for the GPU, so nothing would be pending.
    device_wait_for_frees(device);
    return device_allocate(device, request->size, &grant->address);
}

static void free_request(void *device, struct grant grant)
{
    device_free(device, grant.address);
}

const struct strategy direct_strategy = {
    .name = "direct",
    .summary = "one driver call for each request",
    .settings = (const struct setting[]){{0}},
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
};
