"""Traces of the released format, which every later build must read. Never regenerate them: see tests/data/README.md."""

import collections
import csv
import lzma

from support import BUILD, DATA, Case, main

# Requests, the requested and reserved peaks, the errors found, and how a replay ends.
TRACES = {
    "ranks": (23, 9_708_765_184, 16_814_964_736, ["starved-outside-pool"], "oom"),
    "trimmed": (12_152, 610_271_232, 624_951_296, ["oversized-request"], "oom"),
    "imported": (280, 4_899_421_724, 5_435_817_984, ["fragmentation"], "oom"),
    "fault": (3, 134_217_744, 136_314_880, ["illegal-address", "stale-pointer"], "illegal-address"),
}
PLACE = (
    "site pid rank gpu pool_id pool private_pool thread stream kind call library entry file line function backward "
    "restored location"
)
LIFETIME = f"event time_us address size free_event free_time_us complete_event {PLACE}"
VIEWS = {
    "places": PLACE,
    "lifetimes": LIFETIME,
    "requests": LIFETIME,
    "handles": LIFETIME,
    "driver_allocations": LIFETIME,
    "checks": f"event time_us process_bytes free_bytes kernel {PLACE}",
    "failures": f"event time_us size free_bytes status status_name recovered {PLACE}",
    "dropped": f"event time_us count bytes {PLACE}",
    "peak_lines": "pid gpu pool location function backward bytes requests",
    "stack_frames": "stack depth file line function module module_offset",
}
TABLES = "run processes gpus pools frames stacks sites allocations events notes facts"
EVENT_TYPES = (
    "failure segment-allocate segment-free segment-map segment-unmap empty-cache retry limit settings check extent "
    "library-failure settings-asked query answer overhead work access capture graph graph-launch order phase-begin "
    "phase-end sample dropped"
)


class Released(Case):
    def unpack(self, name):
        (self.folder / "trace.db").write_bytes(lzma.decompress((DATA / "format1" / f"{name}.db.xz").read_bytes()))

    def test_they_use_the_whole_format(self):
        everything = {*TABLES.split(), *VIEWS}
        filled, types = set(), set()
        for name in TRACES:
            self.unpack(name)
            self.assertEqual(self.query("PRAGMA user_version"), [(1,)])
            self.assertEqual({table for (table,) in self.query("SELECT name FROM sqlite_master")}, everything)
            filled |= {table for table in everything if self.query(f"SELECT 1 FROM {table} LIMIT 1")}
            types |= {type for (type,) in self.query("SELECT type FROM events")}
        self.assertEqual((filled, types), (everything, set(EVENT_TYPES.split())))

    def test_figures_findings_and_replays(self):
        for name, expected in TRACES.items():
            with self.subTest(name):
                self.unpack(name)
                report = self.report()
                figures = [report[key] for key in ("requests", "peak_requested_bytes", "peak_reserved_bytes")]
                errors = [kind for kind, severity in self.findings() if severity == "error"]
                self.assertEqual((*figures, errors, self.replay(status=1)["outcome"]), expected)
                self.assertEqual((report["complete"], report["trimmed"]), (True, name == "trimmed"))

    def test_every_event_is_read(self):
        stored = """
            SELECT type, count(*) FROM events GROUP BY 1
            UNION SELECT 'allocate', count(*) FROM allocations
            UNION SELECT 'free', count(freed_after) FROM allocations
            UNION SELECT 'complete', count(completed_after) FROM allocations
        """
        for name in TRACES:
            with self.subTest(name):
                self.unpack(name)
                rows = csv.DictReader(self.gpumem("export", "--format=csv").stdout.splitlines())
                self.assertEqual(collections.Counter(row["type"] for row in rows), dict(self.query(stored)))

    def test_todays_views_give_the_same_columns_and_rows(self):
        for name in TRACES:
            self.unpack(name)
            self.gpumem("export", "--format=trace", "-o", "today.db")
            for view, columns in VIEWS.items():
                with self.subTest(name, view=view):
                    released = self.query("SELECT name FROM pragma_table_info(?)", view)
                    self.assertEqual([column for (column,) in released], columns.split())
                    rows = f"SELECT {', '.join(columns.split())} FROM {view}"
                    self.assertCountEqual(self.query(rows, trace="today.db"), self.query(rows))

    def schema(self, trace):
        shapes = "SELECT m.type, m.name, c.name, c.type FROM sqlite_master m, pragma_table_info(m.name) c ORDER BY 2"
        return self.query("PRAGMA user_version", trace=trace), self.query(shapes, trace=trace)

    def test_what_is_written_from_them_is_a_whole_trace_of_today(self):
        self.gpumem("import", DATA / "snapshots" / "gpt2_capped.native.pickle.xz", "-o", "new.db")
        self.unpack("trimmed")
        self.query("DROP VIEW dropped")
        before = (self.folder / "trace.db").read_bytes()
        self.gpumem("export", "--format=trace", "-o", "copy.db")
        self.gpumem("export", "--format=trace", "--anonymize", "-o", "anonymous.db")
        self.assertEqual((self.folder / "trace.db").read_bytes(), before)
        self.run_program(BUILD / "tests" / "trim", "trace.db", len(before) // 2)
        for trace in "copy.db", "anonymous.db", "trace.db":
            with self.subTest(trace):
                self.assertEqual(self.schema(trace), self.schema("new.db"))
                self.assertTrue(self.query("SELECT 1 FROM dropped", trace=trace))


if __name__ == "__main__":
    main()
