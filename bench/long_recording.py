"""Records a hundred million events at a million a second, on the stand-in driver. No GPU is needed.

python bench/long_recording.py BUILD [EVENTS [EVENTS_A_SECOND [--leak] [OPTION...]]]

A rate of 0 is as fast as the program can go. The options go to `gpumem record`. TMPDIR chooses the disk.
With --leak the program's memory grows, so that the collector has the trace examined for a warning.
"""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EVENTS_A_REQUEST = 3
MIB = 2**20
LEAKED = 2**17


def usage_of(pid: int) -> tuple[int, float, float]:
    """A process's resident bytes apart from mapped files, its seconds of CPU, and those of its ended children."""
    private = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    seconds = [int(count) / os.sysconf("SC_CLK_TCK") for count in ticks]
    return int(private[1]) * 1024 if private else 0, sum(seconds[:2]), sum(seconds[2:])


def watch(recording: subprocess.Popen[str], folder: Path) -> dict[str, float]:
    """The highest of each figure, sampled ten times a second."""
    highest: dict[str, float] = {}
    while recording.poll() is None:
        now: dict[str, float] = {}
        with contextlib.suppress(OSError, IndexError):
            now["collector"], now["collector's CPU"], children = usage_of(recording.pid)
            now["spool"] = sum(path.stat().st_size for path in folder.glob("trace.db.spool/*/*"))
            (program,) = folder.glob("trace.db.spool/*-*") if now["spool"] else [Path("0")]
            now["program"], now["program's CPU"], _ = usage_of(int(program.name.split("-")[0]))
            now["examinations' CPU"] = children
        highest.update({name: max(value, highest.get(name, 0)) for name, value in now.items()})
        time.sleep(0.1)
    return highest


def main(build: Path, events: int, rate: int, options: list[str]) -> int:
    requests = events // EVENTS_A_REQUEST
    program = [f"{build}/tests/churn", "1", str(requests), str(rate), str(LEAKED if "--leak" in options else 0)]
    command = [f"{build}/gpumem", "record", *(option for option in options if option != "--leak"), "--", *program]
    environment = {**os.environ, "LD_LIBRARY_PATH": f"{build}/tests/standin/driver"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as recording:
            highest = watch(recording, folder)
            seconds = int(recording.communicate()[0].split()[-2]) / 1e6
        with contextlib.closing(sqlite3.connect(folder / "trace.db")) as trace:
            (recorded,) = trace.execute("SELECT requests FROM pools WHERE name = 'cupy'").fetchone()
            (lost,) = trace.execute("SELECT sum(lost_events) FROM processes").fetchone()
        size = (folder / "trace.db").stat().st_size
    print(f"{events:,} events in {seconds:.1f} s: {events / seconds:,.0f} a second")
    print(f"requests recorded: {recorded:,} of {requests:,}; events lost: {lost}")
    print(f"trace: {size / MIB:.1f} MiB, {size / events:.1f} bytes an event")
    for figure, value in sorted(highest.items()):
        cpu = figure.endswith("CPU")
        print(
            f"{figure}: {value / events * 1e9:.0f} ns an event" if cpu else f"{figure}: {value / MIB:.1f} MiB at most"
        )
    return int(recorded != requests or lost != 0)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    numbers = [int(word) for word in sys.argv[2:4]]
    total, pace = numbers + [100_000_000, 1_000_000][len(numbers) :]
    sys.exit(main(Path(sys.argv[1]).resolve(), total, pace, sys.argv[4:]))
