"""Times `report` on a long recording, beside the release 0.1.0.

usage: long_report.py GPUMEM RELEASED_GPUMEM [MILLIONS_OF_EVENTS]

Each build reads its own real recording of one GPT-2 training job, with a steady step repeated. They take turns, and
each one's least CPU time counts.
"""

import contextlib
import lzma
import sqlite3
import sys
import tempfile
from pathlib import Path

from long_traces import MILLION, run

SIZES = Path(__file__).resolve().parent.parent / "tests" / "data" / "sizes"
RECORDINGS = [SIZES / "gpt2_batch.labelled.db.xz", SIZES / "gpt2_batch.2.db.xz"]
TURNS = 3


def steady_step(trace: sqlite3.Connection) -> dict[str, int]:
    """From one request to the same one a step later, before the last step."""
    (site,) = trace.execute(
        "SELECT site FROM requests WHERE NOT backward GROUP BY site"
        " HAVING count(*) = 4 AND max(event) > 2 * min(event) + 1000 ORDER BY min(event) LIMIT 1"
    ).fetchone()
    turns = trace.execute("SELECT event, time_us FROM allocations WHERE site = ? ORDER BY event", (site,)).fetchall()
    (first, first_us), (end, end_us) = turns[-2:]
    return {"first": first, "end": end, "events": end - first, "us": end_us - first_us}


def repeat_a_step(recording: Path, path: Path, events: int) -> None:
    path.write_bytes(lzma.decompress(recording.read_bytes()))
    with contextlib.closing(sqlite3.connect(path)) as trace, trace:
        step = steady_step(trace)
        step["more"] = events // step["events"]
        trace.execute(
            "UPDATE allocations SET freed_after = freed_after + :more * :events,"
            " lifetime_us = lifetime_us + :more * :us"
            " WHERE event < :first AND event + freed_after >= :end",
            step,
        )
        for table in "allocations", "events":
            trace.execute(
                f"UPDATE {table} SET event = event + :more * :events, time_us = time_us + :more * :us"
                " WHERE event >= :end",
                step,
            )
        moved = {"event": "event + n * :events", "time_us": "time_us + n * :us"}
        columns = [moved.get(name, name) for _, name, *_ in trace.execute("PRAGMA table_info(allocations)")]
        trace.execute(
            "WITH RECURSIVE turns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns WHERE n < :more)"
            f" INSERT INTO allocations SELECT {', '.join(columns)} FROM turns CROSS JOIN allocations"
            " WHERE event >= :first AND event < :end",
            step,
        )
        trace.execute("UPDATE run SET last_event = last_event + :more * :events", step)
        trace.execute("UPDATE pools SET peak_event = peak_event + :more * :events WHERE peak_event >= :end", step)
        trace.execute("UPDATE pools SET requests = (SELECT count(*) FROM requests WHERE pool_id = pools.id)")


def compare(builds: list[str], millions: int, folder: Path) -> None:
    traces = [folder / recording.stem for recording in RECORDINGS]
    for recording, trace in zip(RECORDINGS, traces):
        repeat_a_step(recording, trace, millions * MILLION)
    turns = [[run(gpumem, "report", trace) for gpumem, trace in zip(builds, traces)] for _ in range(TURNS)]
    seconds = [min(cost.cpu_seconds for cost in costs) for costs in zip(*turns)]
    for gpumem, least, cost in zip(builds, seconds, turns[0]):
        print(f"{least:6.2f} s of CPU {cost.mib:5.0f} MiB  {gpumem}")
    print(f"the first is {seconds[1] / seconds[0]:.1f} times as fast")


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1:3], int(sys.argv[3]) if sys.argv[3:] else 10, Path(scratch))
