"""A small training job whose batches change in length, the classic cause of fragmentation.

gpumem record -- python train.py
"""

import random

import torch


def make_batch(length: int) -> torch.Tensor:
    return torch.randint(8192, (16, length), device="cuda")


def main() -> None:
    random.seed(1)
    with torch.device("cuda"):
        embed = torch.nn.Embedding(8192, 512)
        body = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
        head = torch.nn.Linear(512, 8192)
    optimizer = torch.optim.AdamW([*embed.parameters(), *body.parameters(), *head.parameters()])
    for step in range(12):
        tokens = make_batch(random.randrange(64, 256 + 64 * step))
        hidden = body(embed(tokens))
        loss = torch.nn.functional.cross_entropy(head(hidden).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"PyTorch reserved at most {torch.cuda.max_memory_reserved():,} bytes")


if __name__ == "__main__":
    main()
