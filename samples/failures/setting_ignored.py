"""setting-ignored: PyTorch has read its settings by the time this one is made."""

import os

import torch

torch.ones(1, device="cuda")
os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
torch.ones(10_000_000, device="cuda")  # not expandable
