"""fragmentation: small results land in large idle segments, which then can be neither used nor released."""

import torch

MIB = 2**20
torch.cuda.set_per_process_memory_fraction(1000 * MIB / torch.cuda.mem_get_info()[1])
results = []
for size in (200, 300, 400, 500):
    torch.empty(size * MIB, dtype=torch.uint8, device="cuda")  # fails
    spacer = torch.empty((size - 40) * MIB, dtype=torch.uint8, device="cuda")
    results.append(torch.empty(39 * MIB, dtype=torch.uint8, device="cuda"))  # pins
    del spacer
