"""Uses each library for the first time at a GPU that PyTorch's idle cache fills, and then again with room.

It prints the names of those whose two results differ.
"""

import cupy
import cupyx.scipy.sparse
import torch
from last_bytes import LEAST_FREE
from torch.nn import functional

MIB = 2**20
x = torch.randn(64, 64, device="cuda")
array = cupy.asarray(x.cpu().numpy())


def backward():
    weights = x.clone().requires_grad_()
    product = weights @ weights  # the product
    fill()
    product.backward(x)
    return weights.grad


def on_a_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        return (x + 1).cpu()


USES = {
    "cuBLAS": lambda: x @ x,
    "backward": backward,
    "cuDNN": lambda: functional.conv2d(x.view(1, 4, 32, 32).half(), x[:9, :16].reshape(4, 4, 3, 3).half()),
    "cuSOLVER": lambda: torch.linalg.svdvals(x),
    "cuFFT": lambda: torch.fft.rfft2(x).abs(),
    "streams": on_a_stream,
    "CuPy's cuBLAS": lambda: array @ array,
    "CuPy's cuSOLVER": lambda: cupy.linalg.inv(array),
    "CuPy's cuFFT": lambda: abs(cupy.fft.fft(array.ravel()[:4093])),
    "CuPy's cuSPARSE": lambda: cupyx.scipy.sparse.csr_matrix(array) @ array,
}


def fill():
    # A second, small block takes what rounding has left.
    blocks = []
    for left in (64 * MIB, LEAST_FREE):
        size = (torch.cuda.mem_get_info()[0] - left) // (2 * MIB) * 2 * MIB
        if size >= 12 * MIB:
            blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))


differing = []
for name, use in USES.items():
    fill()
    starved = torch.tensor(use().tolist())
    torch.cuda.empty_cache()
    if not torch.allclose(starved, torch.tensor(use().tolist()), atol=1e-3):
        differing.append(name)
print(differing)
