"""The least that the driver leaves free: usually 3 MiB, but 12 on one card that had been busy.

As a script, it finds out.
"""

import ctypes
import os

MIB = 2**20
USUAL = 3 * MIB
LEAST_FREE = int(os.environ.get("GPUMEM_LEAST_FREE", USUAL))


def measure():
    cuda, context, free = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
    cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
    cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
    for left in range(USUAL, 64 * MIB, 2 * MIB):
        size = ctypes.c_size_t((free.value - left) // (2 * MIB) * 2 * MIB)
        if not cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), size):
            return left if left == USUAL else left + 2 * MIB
    raise SystemExit("the GPU cannot be filled")


if __name__ == "__main__":
    print(measure())
