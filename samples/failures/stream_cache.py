"""stream-cache: every batch gets a new stream, and so a cache of its own."""

import torch

for _ in range(8):
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.ones(50_000_000, device="cuda")  # cached
