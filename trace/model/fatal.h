#pragma once

#include <cuda.h>
#include <stdbool.h>

// The oldest headers lack these.
enum {
    STATUS_CONTAINED = 226,
    STATUS_TENSOR_MEMORY_LEAK = 721,
};

// After one of these the context is dead, and every later call returns it too.
static inline bool status_is_fatal(int status)
{
    switch (status) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case STATUS_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR ... CUDA_ERROR_LAUNCH_FAILED:
    case STATUS_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return false;
    }
}

// Whether the context was ended from outside, so that no work of the program's is to blame.
static inline bool status_is_external(int status)
{
    return status == CUDA_ERROR_ECC_UNCORRECTABLE || status == CUDA_ERROR_NVLINK_UNCORRECTABLE ||
           status == CUDA_ERROR_MPS_CLIENT_TERMINATED || status == CUDA_ERROR_EXTERNAL_DEVICE;
}
