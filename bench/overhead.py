"""What recording costs a launch-bound training loop, beside its peers. usage: overhead.py GPUMEM ROUNDS WAY...

Each way is a live copy of the loop. They take turns on one core, so that all meet the same noise, and each is
compared with the plain copy round by round. A second plain copy shows the method's own error.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time


def loop(with_history: bool) -> None:
    """Times two steps for each line on standard input, and prints the shorter."""
    import torch

    if with_history:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=1_000_000)
    torch.autograd.set_multithreading_enabled(False)
    with torch.device("cuda"):
        blocks = (torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(12))
        model, inputs = torch.nn.Sequential(*blocks), torch.randn(8, 64, 128)
    optimizer = torch.optim.AdamW(model.parameters())

    def timed_step() -> float:
        began = time.perf_counter()
        optimizer.zero_grad()
        model(inputs).mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - began

    timed_step()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    while sys.stdin.readline():
        print("seconds", min(timed_step(), timed_step()), flush=True)


def command_for(way: str, gpumem: str, folder: str) -> list[str]:
    plain = [sys.executable, __file__, "--loop"]
    record = [gpumem, "record", "-o", f"{folder}/{way}.db"]
    return {
        "plain": plain,
        "record": [*record, *plain],
        "access": [*record, "--access", *plain],
        "sync": [*record, "--sync", *plain],
        "history": [*plain, "history"],
        "sanitizer": ["compute-sanitizer", *plain],
    }[way]


def take_turn(copy: "subprocess.Popen[str]") -> float:
    assert copy.stdin and copy.stdout
    copy.stdin.write("\n")
    copy.stdin.flush()
    for line in copy.stdout:
        if line.startswith("seconds"):
            return float(line.split()[1])
    raise SystemExit(f"{copy.args!r} ended early")


def compare(gpumem: str, rounds: int, ways: list[str], folder: str) -> None:
    pipe = subprocess.PIPE
    copies = [subprocess.Popen(command_for(way, gpumem, folder), stdin=pipe, stdout=pipe, text=True) for way in ways]
    seconds: list[list[float]] = [[] for _ in copies]
    for _ in range(1 + rounds):
        for index in random.sample(range(len(copies)), len(copies)):
            seconds[index].append(take_turn(copies[index]))
    for way, own in zip(ways, seconds):
        ratio = statistics.median(mine / plain for mine, plain in zip(own[1:], seconds[0][1:]))
        print(f"{way:10} {ratio:7.3f} times, {statistics.median(own[1:]) * 1e3:8.1f} ms a step", flush=True)
    for copy in copies:
        copy.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--loop":
        loop("history" in sys.argv)
    else:
        with tempfile.TemporaryDirectory() as traces:
            compare(sys.argv[1], int(sys.argv[2]), ["plain", *sys.argv[3:]], traces)
