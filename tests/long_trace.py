"""Makes a trace of any length: a training loop whose sizes never repeat, which is hard to pack."""

import contextlib
import pickle
import random
import sqlite3
import subprocess

MIB = 2**20
BASE = 0x7F00_0000_0000
ROOM = 2 * MIB  # for each block
SEGMENT = 20 * MIB


def seed_snapshot(weights, activations, stacks, downward):
    """The weights, and one step's activations. The driver mostly puts each segment below the last."""
    chance = random.Random(1)
    history, callers = [], []
    for stack in range(stacks):
        calls = [(f"/src/model/part{stack % 23}.py", stack % 7 + 1), ("/src/model/layers.py", stack + 1)]
        calls.append(("/src/train.py", 9))
        callers.append([{"filename": file, "line": line, "name": "forward"} for file, line in calls])
    for block in range(weights + activations):
        segment, offset = divmod(block * ROOM, SEGMENT)
        address = BASE + (-segment if downward else segment) * SEGMENT + offset
        if not offset:
            history.append({"action": "segment_alloc", "addr": address, "size": SEGMENT, "stream": 0})
        frames = callers[block % stacks]
        size = chance.randrange(1, ROOM)
        history.append({"action": "alloc", "addr": address, "size": size, "stream": 0, "frames": frames})
    return {"segments": [], "device_traces": [history]}


def make_long_trace(gpumem, path, events, weights=2000, activations=1500, stacks=1000, downward=False):
    seed = path.with_suffix(".pickle")
    seed.write_bytes(pickle.dumps(seed_snapshot(weights, activations, stacks, downward)))
    subprocess.run([gpumem, "import", seed, "-o", path], check=True, capture_output=True)
    seed.unlink()
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        ((start,),) = database.execute("SELECT last_event FROM run")
        step = 2 * activations
        steps = max(events - start, 0) // step + 1
        # Each step makes the activations anew, no larger than the first ones, and frees them in reverse.
        database.executescript(f"""
            CREATE TEMP TABLE one AS SELECT row_number() OVER (ORDER BY event) AS n, *
                FROM (SELECT * FROM allocations ORDER BY event LIMIT -1 OFFSET {weights});
            UPDATE allocations SET lifetime_us = 0, completed_after = 0,
                freed_after = {start} + 1 + ({start} - event) - event WHERE event IN (SELECT event FROM one);
            WITH RECURSIVE steps(first) AS (
                SELECT {start + 2 * step} UNION ALL SELECT first + {step} FROM steps LIMIT {steps})
            INSERT INTO allocations (event, site, time_us, address, size, freed_after, lifetime_us, completed_after)
            SELECT first + n, site, (first + n) * 20, address, size - (first + n) * 2654435761 % (size / 2 + 1),
                   {step} + 1 - 2 * n, ({step} + 1 - 2 * n) * 20, 0 FROM steps CROSS JOIN one;
            UPDATE run SET last_event = {start + (steps + 2) * step};
            UPDATE pools SET requests = requests + {steps * activations};""")
