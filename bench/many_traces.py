"""How long `report` takes over a trace for each rank. usage: many_traces.py GPUMEM TRACE [RANKS]

The ranks are copies of TRACE on hosts of eight. It runs with only 32 file descriptors.
"""

import contextlib
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def copy_as_rank(trace: str, folder: Path, rank: int) -> Path:
    copy = folder / f"trace.{rank}.db"
    shutil.copyfile(trace, copy)
    with contextlib.closing(sqlite3.connect(copy)) as database, database:
        database.execute("UPDATE processes SET rank = ?, host = ?", (rank, f"node{rank // 8}"))
    return copy


def main(gpumem: str, trace: str, ranks: str = "256") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copies = [copy_as_rank(trace, folder, rank) for rank in range(int(ranks))]
        saved = folder / "baseline.json"
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        for title, options in (
            ("text", []),
            ("json", ["--format=json", f"--output={saved}"]),
            ("check", [f"--baseline={saved}"]),
        ):
            began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run([gpumem, "report", *copies, *options], check=True, stdout=subprocess.DEVNULL)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"{title:6} {time.perf_counter() - began:6.2f} s, {cpu:6.2f} s of CPU, {after.ru_maxrss // 1024} MiB")
        print(f"the saved report has {saved.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
