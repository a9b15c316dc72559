"""How long tune takes on two cores, from start to exit. usage: tune.py GPUMEM FILE..."""

import os
import resource
import statistics
import subprocess
import sys
import time

ROUNDS = 9


def measure(gpumem: str, path: str) -> tuple[float, float]:
    """The seconds of one run: by the clock, and of CPU."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([gpumem, "tune", "--device=sim", path], stdout=subprocess.DEVNULL, check=False)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1):
        sys.exit(done.returncode)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(gpumem: str, *paths: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for path in paths:
        wall, cpu = map(statistics.median, zip(*(measure(gpumem, path) for _ in range(ROUNDS))))
        print(f"{os.path.basename(path)}: {wall:.2f} s, {cpu:.2f} s of CPU (median of {ROUNDS})")


if __name__ == "__main__":
    main(*sys.argv[1:])
