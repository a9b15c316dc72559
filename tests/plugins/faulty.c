// A plug-in that makes the mistake that FAULT names, at its second request unless that says otherwise.
#include <gpumem/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef VERSION
#define VERSION GPUMEM_PLUGIN_VERSION
#endif

static uint64_t first;

static bool is(const char *fault)
{
    const char *asked = getenv("FAULT");
    return asked && !strcmp(asked, fault);
}

__attribute__((constructor)) static void load(void)
{
    if (is("load"))
        abort();
}

static void *create(struct gpumem_device *device)
{
    first = 0;
    return is("create") ? NULL : device;
}

static void destroy(void *device)
{
}

static void misuse(struct gpumem_device *device)
{
    uint64_t range;
    if (is("free-live") || is("free-unknown"))
        device->free(device, is("free-live") ? first : 4096);
    if (!device->reserve(device, 4 * GPUMEM_PAGE, &range))
        return;
    device->map(device, range, (is("map-beyond") ? 6 : 2) * GPUMEM_PAGE, 2 * GPUMEM_PAGE);
    if (is("map-twice"))
        device->map(device, range, GPUMEM_PAGE, GPUMEM_PAGE);
    if (!is("unreserve-mapped"))
        device->unmap(device, range, (is("unmap-part") ? 1 : 2) * GPUMEM_PAGE);
    device->unreserve(device, range);
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct gpumem_device *device = self;
    if (!device->allocate(device, request->size, &grant->address))
        return false;
    if (!first) {
        first = grant->address;
        return true;
    }
    puts("a plug-in's own output");
    if (is("crash"))
        raise(SIGSEGV);
    if (is("exit"))
        _exit(0);
    while (is("hang"))
        device->wait_for_frees(device);
    misuse(device);
    grant->address = is("overlap") ? first : grant->address + (is("misalign") ? 8 : is("overrun") ? 256 : 0);
    return true;
}

static void release(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct gpumem_device *device = self;
    if (is("crash-in-free"))
        abort();
    if (is("wait-in-free"))
        device->wait_for_frees(device);
    device->free(device, grant.address);
}

const struct gpumem_strategy gpumem_plugin = {VERSION, "faulty", create, destroy, allocate, release};
