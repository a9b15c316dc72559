"""Jobs that take their time, as those that wait for a disk do: python live_jobs.py NAME

One that fails then hangs for a while.
"""

import collections
import random
import sys
import time

import torch
from torch import nn


@torch.no_grad()
def hook_keeps_outputs():
    """Its steps are uneven in size and in time."""
    model, seen = nn.TransformerEncoderLayer(256, 4, 512, batch_first=True).cuda().eval(), []
    model.register_forward_hook(lambda module, inputs, output: seen.append(output))
    while True:
        time.sleep(random.expovariate(1 / 0.06))
        model(torch.randn(8, random.randint(32, 400), 256, device="cuda")).mean().item()


@torch.no_grad()
def joins_as_it_goes():
    model, seen = nn.Linear(512, 2048).cuda(), torch.empty(0, 2048, device="cuda")
    while True:
        time.sleep(0.08)
        seen = torch.cat([seen, model(torch.randn(128, 512).cuda())])


def loads_slowly():
    """Its weights take most of its room, and are cast as they come."""
    weights = []
    for _ in range(100):
        time.sleep(0.1)
        weights.append(torch.randn(1536, 1536).cuda().half())
    x = torch.randn(16, 1536, device="cuda").half()
    for weight in weights:
        x = x @ weight


def inputs_get_longer():
    model = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for length in range(16, 600, 4):
        time.sleep(0.06)
        output = model(torch.randn(16, length, 256, device="cuda"))
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def fills_a_buffer():
    model, memory = nn.Linear(512, 512).cuda(), collections.deque(maxlen=300)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(500):
        time.sleep(0.02)
        memory.append(torch.randn(128, 512, device="cuda"))
        optimizer.zero_grad()
        model(random.choice(memory)).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    random.seed(1)
    torch.cuda.set_per_process_memory_fraction(640 * 2**20 / torch.cuda.get_device_properties(0).total_memory)
    try:
        globals()[sys.argv[1]]()
    except torch.OutOfMemoryError:
        print("failed", flush=True)
        time.sleep(10)
        sys.exit("ended")
