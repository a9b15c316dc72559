"""A trace that was changed or saved again with SQLite's own tools gives the same results."""

import contextlib
import shutil
import sqlite3

from histories import SnapshotCase
from support import main

REORDER = """
    CREATE TABLE new (event INTEGER PRIMARY KEY, site, time_us, size, address, freed_after, lifetime_us, free_site,
                      completed_after, label, shape);
    INSERT INTO new SELECT event, site, time_us, size, address, freed_after, lifetime_us, free_site, completed_after,
                           label, shape FROM allocations;
    DROP TABLE allocations; PRAGMA legacy_alter_table = ON; ALTER TABLE new RENAME TO allocations"""
CHANGES = (
    "PRAGMA page_size = 512; VACUUM",
    "PRAGMA page_size = 65536; PRAGMA auto_vacuum = FULL; VACUUM",
    "ALTER TABLE allocations ADD note; UPDATE allocations SET note = 'mine' WHERE event % 7 = 0",
    "UPDATE allocations SET size = size + 0.25 WHERE event > 9000",
    REORDER,
)


class Resaved(SnapshotCase):
    def setUp(self):
        super().setUp()
        self.import_named("gpt2_varlen.native")
        self.expected = self.results()

    def results(self):
        return self.replay(), self.gpumem("report", "--verbose").stdout

    def connect(self):
        return contextlib.closing(sqlite3.connect(self.folder / "trace.db", isolation_level=None))

    def test_other_layouts(self):
        shutil.copy(self.folder / "trace.db", self.folder / "first.db")
        for change in CHANGES:
            with self.subTest(change):
                shutil.copy(self.folder / "first.db", self.folder / "trace.db")
                with self.connect() as trace:
                    trace.executescript(change)
                self.assertEqual(self.results(), self.expected)

    def test_changes_that_are_still_in_a_write_ahead_log(self):
        self.query("UPDATE allocations SET size = size + 1")
        with self.connect() as trace:
            trace.executescript("PRAGMA journal_mode = WAL; UPDATE allocations SET size = size - 1")
            self.assertEqual(self.results(), self.expected)

    def test_integers_of_every_width(self):
        sizes = [1, *(2**bits + step for bits in range(7, 48, 8) for step in (-1, 0))]
        self.query("DELETE FROM allocations")
        for number, size in enumerate(sizes):
            self.query(
                "INSERT INTO allocations (event, site, time_us, address, size) "
                "SELECT ?, min(id), 0, ?, ? FROM sites WHERE kind = 'request'",
                *(2 ** (4 * number + 10), -size, size),
            )
        self.query("UPDATE run SET last_event = ?", 2**59)
        replay = self.replay("--strategy=direct", "--capacity=512TiB")
        self.assertEqual((replay["requests"], replay["peak_requested_bytes"]), (len(sizes), sum(sizes)))


if __name__ == "__main__":
    main()
