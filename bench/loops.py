"""The loops that overhead.py times. usage: loops.py LOOP [history] [backward-thread]

For each line on standard input it runs two steps, and prints the time of the shorter. All but `finetune` launch tiny
kernels as fast as one core can, which is the worst case for a recorder.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

Step = Callable[[], object]


def torch_as_asked() -> Any:
    import torch

    if "history" in sys.argv:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=1_000_000)
    torch.autograd.set_multithreading_enabled("backward-thread" in sys.argv)
    torch.manual_seed(0)
    return torch


def training(torch: Any, model: Any, loss: Callable[[], Any], **options: bool) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), **options)

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()

    return step


def llama(torch: Any, width: int) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(hidden_size=width, intermediate_size=3 * width, num_hidden_layers=8, num_attention_heads=8)
    with torch.device("cuda"):
        return LlamaForCausalLM(config).bfloat16()


def train() -> Step:
    torch = torch_as_asked()
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 12).cuda()
    batch = torch.randn(8, 64, 128, device="cuda")
    return training(torch, model, lambda: model(batch).square().mean())


def finetune() -> Step:
    torch = torch_as_asked()
    model, ids = llama(torch, 2048), torch.randint(1000, (8, 1024), device="cuda")
    return training(torch, model, lambda: model(ids, labels=ids).loss, fused=True)


def decode() -> Step:
    torch = torch_as_asked()
    model, ids = llama(torch, 512), torch.randint(1000, (4, 16), device="cuda")

    def step() -> None:
        model.generate(ids, min_new_tokens=4, max_new_tokens=4, do_sample=False, pad_token_id=0)
        torch.cuda.synchronize()

    return step


def smoothing(arrays: Any, wait: Callable[[Any], object]) -> Step:
    start = arrays.ones((256, 256))

    def step() -> None:
        grid = start
        for _ in range(100):
            grid = 0.25 * (arrays.roll(grid, 1, 0) + grid) + grid * 0.5
        wait(grid)

    return step


def cupy() -> Step:
    import cupy

    return smoothing(cupy, lambda grid: grid.device.synchronize())


def jax() -> Step:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    return smoothing(jax.numpy, jax.block_until_ready)


def rmm() -> Step:
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=64 << 20)
    data = bytes(4096)

    def step() -> None:
        for _ in range(300):
            rmm.DeviceBuffer.to_device(data).copy().tobytes()

    return step


LOOPS = {loop.__name__: loop for loop in (train, finetune, decode, cupy, jax, rmm)}


def seconds_of(step: Step) -> float:
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def main() -> None:
    step = LOOPS[sys.argv[1]]()
    step()
    core = max(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task") if "backward-thread" in sys.argv else ["0"]:
        os.sched_setaffinity(int(thread), [core])
    while sys.stdin.readline():
        print("seconds", min(seconds_of(step), seconds_of(step)), flush=True)


if __name__ == "__main__":
    main()
