"""Times `replay` and `tune` on jobs that use 1,000 and 10,000 streams, with the same requests on each.

usage: many_streams.py GPUMEM [OTHER_GPUMEM...]

Each time is the least CPU time of five runs, or of as many as start within three seconds of CPU. It exits 1 where the
first program takes over 12 times as long for ten times the streams.
"""

import pickle
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MIB = 2**20
COUNTS = (1_000, 10_000)
STEPS = 4
ROUNDS = 5
ENOUGH_SECONDS = 3
MOST_RATIO = 12
STRATEGIES = ("caching", "expandable", "cupy", "rmm-pool", "rmm-arena")
Event = tuple[str, int, int, int]  # the action, address, size and stream


def history(streams: int, empties: bool) -> Iterator[Event]:
    """Each stream keeps a small block. In each step it makes a larger one of any size, and frees that."""
    chance = random.Random(1)
    for step in range(STEPS):
        for stream in range(1, streams + 1):
            start, size = stream << 32, chance.randrange(MIB + 512, 10 * MIB, 512)
            if not step:
                yield "segment_alloc", start, 2 * MIB, stream
                yield "alloc", start, 4096, stream
            if empties or not step:
                yield "segment_alloc", start + 2 * MIB, 20 * MIB, stream
            for action in ("alloc", "free_requested", "free_completed", *["segment_free"] * empties):
                yield action, start + 2 * MIB, 20 * MIB if action == "segment_free" else size, stream


def write_snapshot(path: Path, events: Iterator[Event]) -> None:
    frames = [{"filename": "serve.py", "line": 7, "name": "handle"}]
    entries = [
        {"action": action, "addr": address, "size": size, "stream": stream << 8, "frames": frames}
        for action, address, size, stream in events
    ]
    path.write_bytes(pickle.dumps({"segments": [], "device_traces": [entries]}))


def write_log(path: Path, events: Iterator[Event]) -> None:
    actions = {"alloc": "allocate", "free_completed": "free"}
    rows = (
        f"1,10:00:00.000000,{actions[action]},{address:#x},{size},{stream << 8:#x}\n"
        for action, address, size, stream in events
        if action in actions
    )
    path.write_text("Thread,Time,Action,Pointer,Size,Stream\n" + "".join(rows))


def cpu_seconds(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def least_seconds(command: list[str | Path]) -> float:
    times: list[float] = []
    while len(times) < ROUNDS and sum(times) < ENOUGH_SECONDS:
        times.append(cpu_seconds(command))
    return min(times)


def main(*programs: str) -> int:
    replays = [["replay", f"--strategy={name}"] for name in STRATEGIES]
    jobs = (
        ("PyTorch", write_snapshot, False, [*replays, ["tune"]]),
        ("PyTorch, with empty_cache after each free", write_snapshot, True, [*replays, ["tune"]]),
        ("RMM", write_log, False, [["tune"]]),
    )
    worst = 0.0
    with tempfile.TemporaryDirectory() as place:
        source = Path(place, "source")
        for title, write, empties, commands in jobs:
            print(title)
            for number, program in enumerate(programs):
                traces = [Path(place, f"{count}.db") for count in COUNTS]
                for count, trace in zip(COUNTS, traces):
                    write(source, history(count, empties))
                    cpu_seconds([program, "import", source, "-o", trace])
                for command in commands:
                    few, many = (least_seconds([program, *command, "--device=sim", trace]) for trace in traces)
                    print(f"  {program} {' '.join(command):30} {few:7.3f} s {many:7.3f} s {many / few:6.1f} times")
                    worst = worst if number else max(worst, many / few)
    return worst > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
