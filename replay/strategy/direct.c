#include "replay/strategy/strategy.h"

static void *create(struct gpumem_device *device)
{
    return device;
}

static void destroy(void *device)
{
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct gpumem_device *device = self;
    if (device->allocate(device, request->size, &grant->address))
        return true;
    // A real cudaFree waits for the GPU, so nothing would be pending.
    device->wait_for_frees(device);
    return device->allocate(device, request->size, &grant->address);
}

static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct gpumem_device *device = self;
    device->free(device, grant.address);
}

const struct gpumem_strategy direct_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "direct",
    .summary = "one driver call for each request",
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
};
