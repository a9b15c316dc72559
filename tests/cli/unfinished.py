"""Makes a stored trace look as it did while it was being recorded."""

import contextlib
import lzma
import sqlite3


class SlowedTrace:
    """Its events are spread evenly, so that the first failure, or else the last allocation, comes at `seconds`."""

    def __init__(self, stored, path, seconds):
        self.path = path
        path.write_bytes(lzma.decompress(stored.read_bytes()))
        failure = "SELECT min(event) FROM events WHERE type = 'failure' AND NOT coalesce(recovered, 0)"
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            ((last, failed, status),) = database.execute(
                f"SELECT max(event), ({failure}), (SELECT exit_status FROM run) FROM allocations"
            )
            self.events_a_second = (failed if status and failed else last) / seconds
            us = 1e6 / self.events_a_second
            database.execute("UPDATE events SET time_us = round(event * ?)", [us])
            database.execute("UPDATE allocations SET time_us = round(event * ?1), lifetime_us = freed_after * ?1", [us])
            # It starts in the future, so no time passes after its last event however long a test takes.
            database.execute("UPDATE run SET finished = 0, exit_status = NULL, started_us = 1 << 60")

    def stop_at(self, seconds):
        """Go from later times to earlier ones: later walks are dropped."""
        event = int(seconds * self.events_a_second)
        with contextlib.closing(sqlite3.connect(self.path)) as database, database:
            database.execute("UPDATE run SET last_event = ?", [event])
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'walks'").fetchall():
                database.execute("DELETE FROM walks WHERE event > ?", [event])
                database.execute("DELETE FROM holders WHERE walk NOT IN (SELECT id FROM walks)")
                database.execute("DELETE FROM holder_sites WHERE holder NOT IN (SELECT id FROM holders)")
