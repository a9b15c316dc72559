"""starved-outside-pool: PyTorch's cache sits idle on the whole GPU, and cuFFT cannot make a plan."""

import torch

signal = torch.ones(4, 1_000_003, dtype=torch.complex64, device="cuda")
torch.empty(torch.cuda.mem_get_info()[0] - 12 * 2**20, dtype=torch.uint8, device="cuda")
torch.fft.fft(signal)  # starves
