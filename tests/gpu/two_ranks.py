"""A small data-parallel job for torchrun. It writes each rank's statistics into the folder that it is given.

Its ranks may share one GPU, which NCCL refuses, so it uses Gloo.
"""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist


def main():
    dist.init_process_group("gloo")
    model = torch.nn.Sequential(torch.nn.Linear(1024, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 1024)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    # A change goes here.
    for _ in range(4):
        model(torch.randn(512, 1024, device="cuda")).square().mean().backward()
        for parameter in model.parameters():
            gradient = parameter.grad.cpu()
            dist.all_reduce(gradient)
            parameter.grad.copy_(gradient)
        optimizer.step()
        optimizer.zero_grad()
    Path(sys.argv[1], f"{dist.get_rank()}.json").write_text(json.dumps(torch.cuda.memory_stats()))
    dist.destroy_process_group()


main()
