"""pinned-rounding: 300 MiB of pinned host memory costs 512."""

import torch

torch.empty(300 * 2**20, dtype=torch.uint8, pin_memory=True)  # rounded
