"""device-assert: a token id is outside the vocabulary. That is no memory fault."""

import torch

embedding = torch.nn.Embedding(100, 8).cuda()
tokens = torch.tensor([5, 100], device="cuda")
vectors = embedding(tokens)  # asserts
print(vectors.sum().item())
