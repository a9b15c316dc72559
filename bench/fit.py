"""How long fit takes, beside bisection. usage: fit.py GPUMEM ENDLESS_COMMAND BRIEF_COMMAND

Each command is one quoted word with {} for the size. Bisection cannot stop a job, so it gets the same one with a few
steps. The two searches run side by side, so the GPU needs room for both.
"""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def fit(gpumem: str, command: str) -> tuple[int, int]:
    """The largest size, and the number of runs."""
    answer = json.loads(subprocess.check_output([gpumem, "fit", "--format=json", "--", *shlex.split(command)]))
    return answer["largest"], answer["runs"]


def bisect(command: str) -> tuple[int, int]:
    """Doubles from 2 until it fails, and halves the gap down to 2%."""
    good, bad, runs = 1, 0, 0
    while not bad or bad - 1 > good * 1.02:
        size = (good + bad) // 2 if bad else 2 * good
        done = subprocess.run(shlex.split(command.replace("{}", str(size))), capture_output=True, check=False)
        good, bad, runs = (good, size, runs + 1) if done.returncode else (size, bad, runs + 1)
    return good, runs


def show(name: str, search: Callable[[], tuple[int, int]]) -> None:
    began = time.perf_counter()
    largest, runs = search()
    print(f"{name}: {largest} in {runs} runs, {time.perf_counter() - began:.0f} s", flush=True)


def main(gpumem: str, endless: str, brief: str) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(show, ("fit", "bisection"), (lambda: fit(gpumem, endless), lambda: bisect(brief))))


if __name__ == "__main__":
    main(*sys.argv[1:])
