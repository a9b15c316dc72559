"""What recording costs a launch-bound training loop, beside its peers.

Each way is a live copy of the loop. They take turns on one core, so that all meet the same noise, and each is compared
with the plain copies round by round. Copies of one way differ by a few points, as their memory lies differently, so
name a way several times.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time


def loop(with_history: bool, backward_thread: bool) -> None:
    """Times two steps for each line on standard input, and prints the shorter."""
    import torch

    if with_history:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=1_000_000)
    torch.autograd.set_multithreading_enabled(backward_thread)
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
    core = max(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task") if backward_thread else ["0"]:
        os.sched_setaffinity(int(thread), [core])
    while sys.stdin.readline():
        print("seconds", min(timed_step(), timed_step()), flush=True)


def command_for(way: str, options: argparse.Namespace, output: str) -> list[str]:
    plain = [sys.executable, __file__, "--loop", *(["thread"] if options.backward_thread else [])]
    record = [options.gpumem, "record", "-o", output]
    return {
        "plain": plain,
        "record": [*record, *plain],
        "access": [*record, "--access", *plain],
        "sync": [*record, "--sync", *plain],
        "history": [*plain, "history"],
        "nsys": ["nsys", "profile", "--cuda-memory-usage=true", "--resolve-symbols=false", "-o", output, *plain],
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


def compare(options: argparse.Namespace, folder: str) -> None:
    ways = options.ways if "plain" in options.ways else ["plain", *options.ways]
    commands = [command_for(way, options, f"{folder}/{index}") for index, way in enumerate(ways)]
    copies = [subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for line in commands]
    seconds: list[list[float]] = [[] for _ in copies]
    for copy in copies:
        take_turn(copy)
    for _ in range(options.rounds):
        for index in random.sample(range(len(copies)), len(copies)):
            seconds[index].append(take_turn(copies[index]))
    plain = [statistics.mean(turns) for turns in zip(*(own for way, own in zip(ways, seconds) if way == "plain"))]
    added = [100 * statistics.median(mine / base for mine, base in zip(own, plain)) - 100 for own in seconds]
    print(f"a plain step takes {statistics.median(plain) * 1e3:.1f} ms")
    for way in dict.fromkeys(ways):
        own = [percent for name, percent in zip(ways, added) if name == way]
        print(f"{way:10} {statistics.mean(own):+7.1f}%, from {min(own):+.1f} to {max(own):+.1f}", flush=True)
    for copy in copies:
        copy.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backward-thread", action="store_true", help="as PyTorch has by default")
    parser.add_argument("gpumem")
    parser.add_argument("rounds", type=int)
    parser.add_argument(
        "ways", nargs="+", choices=["plain", "record", "access", "sync", "history", "nsys", "sanitizer"]
    )
    with tempfile.TemporaryDirectory() as traces:
        compare(parser.parse_args(), traces)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--loop"]:
        loop("history" in sys.argv, "thread" in sys.argv)
    else:
        main()
