#include "lib/cuda.h"

#include <dlfcn.h>

#include "lib/array.h"
#include "lib/text.h"

#define QUOTED(name) #name

bool cuda_load(struct cuda *cuda, struct error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return FAIL_MACHINE(error, "no NVIDIA driver was found (%s)", dlerror());
    const struct {
        const char *name;
        void **slot;
    } functions[] = {
#define CUDA_ROW(name) {QUOTED(name), (void **)&cuda->name},
        CUDA_FUNCTIONS(CUDA_ROW)};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        *functions[i].slot = dlsym(library, functions[i].name);
        if (!*functions[i].slot)
            return FAIL_MACHINE(error, "the NVIDIA driver lacks %s: gpumem needs one for CUDA 12 or later",
                                functions[i].name);
    }
    return true;
}

bool cuda_check(const struct cuda *cuda, CUresult status, const char *call, struct error *error)
{
    if (status == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    if (cuda->cuGetErrorName(status, &name) != CUDA_SUCCESS)
        name = "an unknown status";
    return FAIL_MACHINE(error, "%s failed with %s (%d)", call, name, (int)status);
}

struct cuda_uuid cuda_uuid(const struct cuda *cuda, CUdevice device)
{
    CUuuid uuid;
    if (cuda->cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS)
        return (struct cuda_uuid){""};
    // The UUID of a MIG instance is its own, and NVML knows it only under this prefix.
    char name[128] = "";
    bool instance =
        cuda->cuDeviceGetName(name, sizeof name - 1, device) == CUDA_SUCCESS && text_has(name, " MIG ");
    struct cuda_uuid result = instance ? (struct cuda_uuid){"MIG"} : (struct cuda_uuid){"GPU"};
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text_append(result.text, sizeof result.text, "%s%02x", dash ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return result;
}
