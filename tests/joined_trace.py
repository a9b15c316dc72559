"""Makes one trace of many processes, from copies of a trace of one process on one GPU."""

import contextlib
import shutil
import sqlite3
from pathlib import Path


def make_joined_trace(source: Path, path: Path, copies: int, interleaved: bool) -> None:
    """Copy K is rank K. The copies take turns event by event, or else each starts when the last has ended."""
    shutil.copyfile(source, path)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        ((last,),) = database.execute("SELECT last_event FROM run")

        def shifted(column: str, table: str) -> str:
            ((rows,),) = database.execute(f"SELECT count(*) FROM {table}")
            return f"{column} + k * {rows}"

        def number(column: str) -> str:
            return f"({column} - 1) * {copies} + k + 1" if interleaved else f"{column} + k * {last}"

        stride = copies if interleaved else 1
        changes = {
            "process": shifted("process", "processes"),
            "gpu": shifted("gpu", "gpus"),
            "pool": shifted("pool", "pools"),
            "site": shifted("site", "sites"),
            "free_site": shifted("free_site", "sites"),
            "pid": "pid + k",
            "rank": "k",
            "event": number("event"),
            "peak_event": f"max(0, {number('peak_event')})",
            "freed_after": f"freed_after * {stride}",
            "completed_after": f"completed_after * {stride}",
        }
        database.execute("CREATE TEMP TABLE copies (k)")
        database.executemany("INSERT INTO copies VALUES (?)", [(k,) for k in range(copies)])
        for table in ("processes", "gpus", "pools", "sites", "facts", "allocations", "events"):
            changes["id"] = shifted("id", table)
            columns = [changes.get(row[1], row[1]) for row in database.execute(f"PRAGMA table_info({table})")]
            database.executescript(f"""
                CREATE TEMP TABLE one AS SELECT * FROM {table};
                DELETE FROM {table};
                INSERT INTO {table} SELECT {", ".join(columns)} FROM one, copies ORDER BY 1;
                DROP TABLE one;""")
        database.execute("UPDATE run SET last_event = ?", (last * copies,))
