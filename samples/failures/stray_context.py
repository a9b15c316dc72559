"""stray-context: touching "cuda" before choosing a GPU leaves a context on GPU 0. It needs two GPUs."""

import torch

torch.zeros(1, device="cuda")  # stray
torch.cuda.set_device(1)
torch.zeros(50_000_000, device="cuda")
