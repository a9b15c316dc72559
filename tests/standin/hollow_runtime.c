// What TensorFlow's kernels ask of the runtime, beyond runtime.c.
#include <cuda.h>
#include <string.h>

// Launches divide by the GPU's limits. They follow the size of the memory, in an order that releases change.
int cudaGetDeviceProperties(char *properties, int device)
{
    memset(properties, 0, 296);
    for (int *limit = (int *)(properties + 296); limit < (int *)(properties + 700); limit++)
        *limit = 32;
    return (int)cuDeviceTotalMem((size_t *)(properties + 288), device);
}

int cudaGetDeviceProperties_v2(char *properties, int device)
{
    return cudaGetDeviceProperties(properties, device);
}

int cudaDeviceGetAttribute(int *value, int attribute, int device)
{
    return (int)cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device);
}
