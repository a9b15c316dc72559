"""out-of-capacity: the tensors that are alive do not fit, whatever the allocator."""

import torch

torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
weights = torch.zeros(150_000_000, device="cuda")
gradients = torch.zeros_like(weights)  # fails
