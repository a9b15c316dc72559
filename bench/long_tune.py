"""Times `tune` on a long trace, beside another build of gpumem, and compares their first choices.

usage: long_tune.py GPUMEM OTHER_GPUMEM [MILLIONS_OF_EVENTS [TRACE]]

The trace is a real one of GPT-2 in training on batches of many lengths. Its temporaries are repeated, at another scale
each time. The other build writes it, so that both can read it. It is kept where TRACE is given.
"""

import contextlib
import json
import random
import sqlite3
import sys
import tempfile
from pathlib import Path

from long_traces import MILLION, SNAPSHOTS, run

REPEAT = """
    INSERT INTO allocations (event, site, time_us, address, size, freed_after, lifetime_us, free_site, completed_after)
    SELECT event + :round * :events, site, time_us + :round * :us, address, size * :permille / 1000 + 1, freed_after,
        lifetime_us, free_site, completed_after
    FROM allocations WHERE event <= :events AND completed_after IS NOT NULL"""


def make_trace(gpumem: str, path: Path, events: int) -> None:
    run(gpumem, "import", SNAPSHOTS / "gpt2_varlen.native.pickle.xz", "-o", path)
    chance = random.Random(1)
    with contextlib.closing(sqlite3.connect(path)) as trace, trace:
        once, us = trace.execute("SELECT last_event, (SELECT max(time_us) FROM allocations) FROM run").fetchone()
        rounds = events // once
        for number in range(1, rounds):
            trace.execute(REPEAT, {"round": number, "events": once, "us": us, "permille": chance.randrange(500, 1100)})
        trace.execute("UPDATE run SET last_event = ?", (rounds * once,))
        trace.execute("UPDATE pools SET requests = (SELECT count(*) FROM allocations)")
        # No allocator served those sizes, so the recorded peak is taken from a replay.
        trace.commit()
        replay = json.loads(run(gpumem, "replay", "--device=sim", "--format=json", path).printed)
        trace.execute(
            "UPDATE pools SET peak_reserved_bytes = :peak_reserved_bytes, peak_requested_bytes = :peak_requested_bytes",
            replay,
        )


def compare(builds: list[str], millions: int, trace: Path) -> None:
    if not trace.exists():
        make_trace(builds[1], trace, millions * MILLION)
    costs = [run(gpumem, "tune", "--device=sim", "--format=json", trace) for gpumem in builds]
    choices = [json.loads(cost.printed)["apply"] for cost in costs]
    for gpumem, cost, choice in zip(builds, costs, choices):
        print(f"{cost.cpu_seconds:7.2f} s of CPU {cost.mib:5.0f} MiB  {gpumem}: {choice}")
    print(f"the first is {costs[1].cpu_seconds / costs[0].cpu_seconds:.1f} times as fast")
    if choices[0] != choices[1]:
        sys.exit("their first choices differ")


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 5:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        millions, kept = [*sys.argv[3:], "", ""][:2]
        compare(sys.argv[1:3], int(millions or 10), Path(kept or f"{scratch}/long.db"))
