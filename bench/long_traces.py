"""Times import, report and replay on long histories, beside Python's pickle.loads of the same snapshot.

usage: long_traces.py GPUMEM [FOLDER]

The histories are real ones from tests/data, repeated. Making the longest takes 6 GiB of memory. The inputs
take 2 GiB of disk; they are kept where FOLDER is given, and a later run uses them again. Each time is given
by the clock and as CPU time; on a busy machine only the second means much.
"""

import contextlib
import json
import lzma
import multiprocessing
import os
import pickle
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

SNAPSHOTS = Path(__file__).resolve().parent.parent / "tests" / "data" / "snapshots"
MILLION = 1_000_000
# It prints the best of three calls alone: not starting Python, reading the file or freeing the result.
LOADS = """
import os, pickle, sys, time
data, times = open(sys.argv[1], "rb").read(), []
for _ in range(3):
    snapshot = None
    start, cpu = time.perf_counter(), time.process_time()
    snapshot = pickle.loads(data)
    times.append((time.perf_counter() - start, time.process_time() - cpu))
print(*map(min, zip(*times)), flush=True)
os._exit(0)
"""

Entry = dict[str, Any]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    printed: str

    def over(self, other: "Cost") -> str:
        return f"{self.seconds / other.seconds:.1f} times ({self.cpu_seconds / other.cpu_seconds:.1f} by CPU time)"


def teardown(snapshot: dict[str, Any]) -> Iterator[Entry]:
    """Frees all that is left and empties the cache, so that the job can start again."""
    last = snapshot["device_traces"][0][-1]
    for segment in snapshot["segments"]:
        for block in segment["blocks"]:
            actions = {"active_allocated": ["free_requested", "free_completed"], "inactive": []}
            for action in actions.get(block["state"], ["free_completed"]):
                place = {"addr": block["address"], "size": block["requested_size"], "stream": segment["stream"]}
                yield {**last, "action": action, **place}
    for segment in snapshot["segments"]:
        place = {"addr": segment["address"], "size": segment["total_size"], "stream": segment["stream"]}
        yield {**last, "action": "segment_free", **place}


def repeated(job: str, events: int) -> Iterator[Entry]:
    """The job's history as often as comes nearest. Each round is loaded anew, so it shares no objects."""
    data = lzma.decompress((SNAPSHOTS / f"{job}.pickle.xz").read_bytes())
    once = pickle.loads(data)
    history, ending = once["device_traces"][0], list(teardown(once))
    span = history[-1]["time_us"] - history[0]["time_us"]
    rounds = round(MILLION / len(history + ending)) * events // MILLION
    for number in range(rounds):
        entries = pickle.loads(data)["device_traces"][0]
        for entry in entries + ([dict(entry) for entry in ending] if number < rounds - 1 else []):
            entry["time_us"] += number * span
            yield entry


def write_snapshot(path: Path, job: str, events: int) -> None:
    snapshot = pickle.loads(lzma.decompress((SNAPSHOTS / f"{job}.pickle.xz").read_bytes()))
    with path.open("wb") as file:
        pickle.dump({**snapshot, "device_traces": [list(repeated(job, events))]}, file, protocol=4)


def write_log(path: Path, job: str, events: int) -> None:
    actions = {"alloc": "allocate", "free_completed": "free"}
    with path.open("w") as file:
        file.write("Thread,Time,Action,Pointer,Size,Stream\n")
        for entry in repeated(job, events * 3 // 2):
            if action := actions.get(entry["action"]):
                seconds, micro = divmod(entry["time_us"], MILLION)
                clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micro:06}"
                file.write(f"4711,{clock},{action},{entry['addr']:#x},{entry['size']},{entry['stream']:#x}\n")


def run(*command: str | Path) -> Cost:
    """From start to exit."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command} failed:\n{printed}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def load_in_python(path: Path) -> Cost:
    cost = run(sys.executable, "-c", LOADS, path)
    seconds, cpu_seconds = map(float, cost.printed.split())
    return cost._replace(seconds=seconds, cpu_seconds=cpu_seconds)


def median(costs: list[Cost]) -> Cost:
    return Cost(*(sorted(figures)[len(costs) // 2] for figures in zip(*costs)))


def measure(gpumem: str, source: Path, turns: int, with_python: bool) -> dict[str, Cost]:
    """The commands take turns, and each one's median counts."""
    trace = source.with_suffix(".db")
    ways: dict[str, Callable[[], Cost]] = {
        "import": lambda: run(gpumem, "import", source, "-o", trace),
        "report": lambda: run(gpumem, "report", "--format=json", trace),
        "replay": lambda: run(gpumem, "replay", "--device=sim", "--format=json", trace),
    }
    if with_python:
        ways["pickle.loads"] = lambda: load_in_python(source)
    costs = [{name: way() for name, way in ways.items()} for _ in range(turns)]
    medians = {name: median([cost[name] for cost in costs]) for name in ways}
    if json.loads(medians["replay"].printed)["requests"] != json.loads(medians["report"].printed)["requests"]:
        sys.exit(f"the replay of {trace} left out requests")
    with contextlib.closing(sqlite3.connect(trace)) as database:
        (events,) = database.execute("SELECT last_event FROM run").fetchone()
    sizes = f"{source.stat().st_size / events:.1f} bytes each, and {trace.stat().st_size / events:.1f} in the trace"
    print(f"\n{source.name}: {events:,} events, {sizes}")
    for name, cost in medians.items():
        print(f"  {name:13} {cost.seconds:7.3f} s {cost.cpu_seconds:7.3f} s of CPU {cost.mib:6.0f} MiB", flush=True)
    if with_python:
        print(f"  pickle.loads takes {medians['pickle.loads'].over(medians['replay'])} as long as replay")
    return medians


def made(path: Path, write: Callable[[Path, str, int], None], job: str, events: int) -> Path:
    """In another process, since a child's peak memory starts from its parent's."""
    if not path.exists():
        maker = multiprocessing.Process(target=write, args=(path.with_suffix(".part"), job, events))
        maker.start()
        maker.join()
        if maker.exitcode:
            sys.exit(f"cannot make {path}")
        path.with_suffix(".part").rename(path)
    return path


def compare(gpumem: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    measure(gpumem, made(folder / "stacks-1m.pickle", write_snapshot, "side_stream.stacks", MILLION), 5, True)
    for name, write in (("gpt2-{}m.pickle", write_snapshot), ("log-{}m.csv", write_log)):
        short, long = (made(folder / name.format(n), write, "gpt2_varlen.native", n * MILLION) for n in (1, 10))
        one, ten = measure(gpumem, short, 7, write is write_snapshot), measure(gpumem, long, 3, False)
        for way, cost in ten.items():
            print(f"  {way} takes {cost.over(one[way])} as long as on the shorter one")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1], Path(sys.argv[2] if len(sys.argv) == 3 else scratch))
