"""stale-pointer: a kernel writes through the address of a freed tensor. PyTorch's cache keeps that memory mapped,
so nothing faults. Record it with --access.
"""

import cupy
import torch

double = cupy.RawKernel('extern "C" __global__ void twice(float *p) { p[threadIdx.x] *= 2; }', "twice")
scratch = torch.ones(1_000_000, device="cuda")  # allocated
address = scratch.data_ptr()
del scratch  # freed
double((1,), (32,), (cupy.uint64(address),))  # used
torch.cuda.synchronize()
