"""Copies of a trace, plain and anonymized."""

import json

from exports import FORMATS, TRACES, ExportCase
from support import main


class Sharing(ExportCase):
    SECRETS = (b"marjorie", b"skunk", b"Lodge", b"node-17", b"hunter2", b"0a1b2c3d", b"acme")

    def add_secrets(self):
        home = "/home/marjorie/skunk Lodge"
        command = f"python {home}/train.py --token=hunter2"
        self.query("UPDATE run SET command = ?", command)
        self.query("UPDATE processes SET command = ?, host = 'node-17.acme.example'", command)
        self.query("UPDATE gpus SET uuid = 'GPU-0a1b2c3d-0000'")
        self.query("UPDATE frames SET file = ?1 || '/' || file, module = ?1 || '/' || module", home)
        self.query("UPDATE frames SET file = '/opt/site-packages/acme/layers.py' WHERE id = 1")
        self.query("UPDATE frames SET function = '(lambda at ../skunk/a.cpp:3)' WHERE id = 1")
        self.query("INSERT INTO notes (gap, text) VALUES (0, ?)", f"NODE-17 cannot read {home}/x.so for `{command}`")
        for fact in (
            ("environment", "CUDA_VISIBLE_DEVICES", "GPU-0a1b2c3d-0000"),
            ("package", "torch_acme", "1.0"),
            ("package", "acme_models", "1.0"),
            ("package", "torch", "2.11.0"),
        ):
            self.query("INSERT INTO facts (process, kind, name, value) VALUES (1, ?, ?, ?)", *fact)
        self.add_phases(("load s3://acme/data for marjorie", 0.1, 0.5), ("forward/backward", 0.6, 0.9))
        # What no query shows: another's table, and rows that were deleted.
        self.query("CREATE TABLE mine AS SELECT 'hunter2' AS secret")
        self.query("CREATE TABLE gone AS SELECT 'hunter2' FROM events")
        self.query("DROP TABLE gone")

    def results(self, *trace):
        report, replay = self.report(*trace), self.replay(*trace, status=None)
        findings = [(f["kind"], f["severity"], f["bytes"], f["line"], len(f["fixes"])) for f in report["findings"]]
        owners = [[owner["bytes"] for owner in ledger["owners"]] for ledger in report["ledgers"]]
        return self.figures(*trace), findings, owners, replay["outcome"], replay["peak_reserved_bytes"]

    def test_no_format_keeps_a_secret_in_any_byte(self):
        self.unpack("starved_handle")
        self.add_secrets()
        self.assertEqual([secret for secret in self.SECRETS if secret not in self.export("trace")], [])
        for form in FORMATS:
            with self.subTest(form):
                written = self.export(form, "--anonymize").lower()
                self.assertEqual([secret for secret in self.SECRETS if secret.lower() in written], [])
        phases = self.query("SELECT text FROM events WHERE type = 'phase-begin'", trace="out")
        self.assertEqual(phases, [("load [path] for [user]",), ("forward/backward",)])
        self.assertIn(("torch", "2.11.0"), self.query("SELECT name, value FROM facts", trace="out"))
        self.assertRegex(self.report("out")["findings"][0]["summary"], r" at folder\d+/starved_handle.cpp:\d+")

    def test_a_path_goes_from_every_column_of_text(self):
        self.unpack("starved_handle")
        self.add_secrets()
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        for table, column in self.query(f"{columns} AND c.type = 'TEXT'"):
            if (table, column) not in (("events", "type"), ("sites", "kind")):
                self.query(f"UPDATE {table} SET {column} = '/hidden/x ' || coalesce({column}, '')")
        self.assertNotIn(b"hidden", self.export("trace", "--anonymize"))

    def test_findings_and_replays_stay(self):
        for name in TRACES:
            with self.subTest(name):
                self.unpack(name)
                self.export("trace", "--anonymize")
                if self.query("SELECT count(*) FROM pools WHERE opaque") == [(0,)]:
                    self.assertEqual(self.results("out"), self.results())

    def test_a_trimmed_trace_stays_so(self):
        self.import_trimmed()
        self.export("trace", "--anonymize")
        self.assertEqual(self.results("out"), self.results())
        self.assertTrue(self.report("out")["trimmed"])

    def test_settings_stay_where_a_user_is_named_like_one(self):
        self.unpack("setting_ignored")
        self.query("UPDATE run SET command = 'python /home/expandable/a.py'")
        self.export("trace", "--anonymize")
        self.assertEqual(self.results("out"), self.results())

    def test_files_of_one_name_stay_apart(self):
        self.unpack("leak")
        self.query("UPDATE frames SET file = '/' || (id % 3) || '/util.py'")
        self.export("trace", "--anonymize")
        self.assertEqual(self.query("SELECT count(DISTINCT file) FROM frames", trace="out"), [(3,)])

    def test_a_plain_copy_reports_the_same(self):
        self.unpack("access_stale_graph")
        self.export("trace")
        before = json.dumps(self.report())
        (self.folder / "out").replace(self.folder / "trace.db")
        self.assertEqual(json.dumps(self.report()), before)


if __name__ == "__main__":
    main()
