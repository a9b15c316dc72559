"""What recording costs a loop of loops.py, beside its peers.

Each way is some live copies of the loop. They take turns on one core, so that all meet the same noise, and each is
compared with the plain copies round by round. Copies of one way differ by a few points, as their memory lies
differently, so a fair figure needs several.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from loops import LOOPS

WARM_UP_ROUNDS = 3
RECORD_FLAGS = ["no-labels", "rescue", "jax-requests", "access", "sync"]
Copy = tuple[str, "subprocess.Popen[str]"]


def command_for(way: str, options: argparse.Namespace, output: str) -> list[str]:
    plain = [sys.executable, str(Path(__file__).with_name("loops.py")), options.loop]
    plain += ["backward-thread"] * options.backward_thread
    return {
        "plain": plain,
        "record": [options.gpumem, "record", "-o", output, "--", *plain],
        **{flag: [options.gpumem, "record", "-o", output, f"--{flag}", "--", *plain] for flag in RECORD_FLAGS},
        "history": [*plain, "history"],
        "nsys": ["nsys", "profile", "--cuda-memory-usage=true", "--resolve-symbols=false", "-o", output, *plain],
        "sanitizer": ["compute-sanitizer", *plain],
    }[way]


def start(options: argparse.Namespace, folder: str) -> list[Copy]:
    ways = ["plain", *options.ways] * options.copies
    commands = [command_for(way, options, f"{folder}/{index}") for index, way in enumerate(ways)]
    pipe, same_hashes = subprocess.PIPE, {**os.environ, "PYTHONHASHSEED": "0"}
    return [
        (way, subprocess.Popen(line, stdin=pipe, stdout=pipe, text=True, env=same_hashes))
        for way, line in zip(ways, commands)
    ]


def take_turn(copy: "subprocess.Popen[str]") -> float:
    assert copy.stdin and copy.stdout
    copy.stdin.write("\n")
    copy.stdin.flush()
    for line in copy.stdout:
        if line.startswith("seconds"):
            return float(line.split()[1])
    raise SystemExit(f"{copy.args!r} ended early")


def compare(copies: list[Copy], rounds: int) -> None:
    seconds: list[list[float]] = [[] for _ in copies]
    for _ in range(WARM_UP_ROUNDS + rounds):
        for index in random.sample(range(len(copies)), len(copies)):
            seconds[index].append(take_turn(copies[index][1]))
    turns = [(way, own[WARM_UP_ROUNDS:]) for (way, _), own in zip(copies, seconds)]
    plain = [statistics.mean(round_) for round_ in zip(*(own for way, own in turns if way == "plain"))]
    added: dict[str, list[float]] = {}
    for way, own in turns:
        added.setdefault(way, []).append(100 * statistics.median(a / b for a, b in zip(own, plain)) - 100)
    print(f"a plain step takes {statistics.median(plain) * 1e3:.1f} ms")
    for way, percents in added.items():
        print(f"{way:12} {statistics.mean(percents):+7.1f}%, from {min(percents):+.1f} to {max(percents):+.1f}")


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backward-thread", action="store_true", help="as PyTorch has by default")
    parser.add_argument("--copies", type=int, default=6, help="of each way")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("gpumem")
    parser.add_argument("loop", choices=LOOPS)
    parser.add_argument("ways", nargs="+", choices=["record", *RECORD_FLAGS, "history", "nsys", "sanitizer"])
    return parser.parse_args(arguments)


def main() -> None:
    options = parse(sys.argv[1:])
    with tempfile.TemporaryDirectory() as traces:
        copies = start(options, traces)
        compare(copies, options.rounds)
        for _, copy in copies:
            copy.communicate()


if __name__ == "__main__":
    main()
