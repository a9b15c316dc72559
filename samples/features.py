"""Extracts one feature vector for each image, and runs out of memory. docs/tutorial.md mends it."""

import torch

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.mem_get_info()[1])  # as on a 4 GiB GPU
layer = torch.nn.TransformerEncoderLayer(768, 12, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 2).cuda().eval()
features = []
with torch.no_grad():
    for _ in range(300):
        patches = torch.randn(64, 197, 768, device="cuda")
        hidden = encoder(patches)
        features.append(hidden[:, 0])
print(torch.cat(features).shape)
