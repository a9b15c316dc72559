import json
import pickle

from histories import SnapshotCase, freed, fresh
from recorded import StandinCase
from support import GPUMEM, MIB, main


class DiffCase(SnapshotCase):
    def diff(self, old="old.db", new="new.db"):
        return json.loads(self.gpumem("diff", old, new, "--format=json").stdout)


class Pipes(DiffCase):
    def test_each_kind_of_run_can_come_through_one(self):
        self.import_history(fresh(0, 20))
        self.gpumem("report", "--format=json", "-o", "saved.json")
        for source in ("cat trace.db", "gzip < trace.db", "cat snapshot.pickle", "gzip < saved.json"):
            done = self.run_program("bash", "-c", f'"$0" diff <({source}) trace.db --format=json', GPUMEM)
            self.assertEqual(json.loads(done.stdout)["new"]["peak_requested_bytes"], 20 * MIB, source)


class Lines(DiffCase):
    def changes(self, old, new):
        """Each run is its lines, as "FILE:LINE:FUNCTION=MIB". So is the result, with the growth and the old line."""
        for name, lines in (("old", old), ("new", new)):
            history = []
            for at, (place, mib) in enumerate(line.split("=") for line in lines.split()):
                file, line, function = [*place.split(":"), "main"][:3]
                history += fresh(at * 1024, int(mib), frames=[{"filename": file, "line": int(line), "name": function}])
            (self.folder / name).write_bytes(pickle.dumps({"segments": [], "device_traces": [history]}))
        return [(c["name"], c["growth"] // MIB, c["old_name"]) for c in self.diff("old", "new")["lines"]]

    def test_edits_that_only_move_lines_change_nothing(self):
        old = "/ci/1/a.py:5=10 /ci/1/a.py:6=20 /ci/1/a.py:7=30"
        for edit, new in (
            ("shifted", "/ci/1/a.py:6=10 /ci/1/a.py:7=20 /ci/1/a.py:8=30"),
            ("spread, in another checkout", "/home/me/a.py:15=10 /home/me/a.py:26=20 /home/me/a.py:90=30"),
            ("swapped", "a.py:5=20 a.py:6=10 a.py:7=30"),
            ("rotated", "a.py:5=20 a.py:6=30 a.py:7=10"),
            ("into a function", "a.py:2:helper=20 a.py:8=10 a.py:10=30"),
            ("in a renamed file", "b.py:5=10 b.py:6=20 b.py:7=30"),
        ):
            with self.subTest(edit):
                self.assertEqual(self.changes(old, new), [])

    def test_real_changes_are_found_among_moves(self):
        old = "/x/a.py:5=10 /x/a.py:6=20 /x/a.py:7=40"
        for new, changes in (
            ("a.py:8=10 a.py:9=84 a.py:10=40", [("a.py:9", 64, "/x/a.py:6")]),
            ("a.py:5=10 a.py:6=64 a.py:7=20 a.py:8=40", [("a.py:6", 64, None)]),
            ("a.py:5=10 a.py:6=20 a.py:7=64 a.py:8=40", [("a.py:7", 64, None)]),
            ("a.py:5=10 a.py:6=40", [("/x/a.py:6", -20, "/x/a.py:6")]),
            ("a.py:5=20 a.py:6=20 a.py:7=40", [("a.py:5", 10, "/x/a.py:5")]),
            ("a.py:5=10 a.py:6=20 a.py:7=40 a.py:20=40", [("a.py:20", 40, None)]),
            ("a.py:5=20 a.py:6=40 a.py:7=80", [(f"a.py:{n}", 10 << n - 5, f"/x/a.py:{n}") for n in (7, 6, 5)]),
        ):
            with self.subTest(new):
                self.assertEqual(self.changes(old, new), changes)

    def test_files_of_one_name_stay_apart(self):
        self.assertEqual(
            self.changes(
                "/x/util.py:1=10 /x/data/util.py:1=20 /x/model/util.py:1=30",
                "/y/z/model/util.py:1=20 /y/z/data/util.py:1=20 /y/z/util.py:1=10",
            ),
            [("/y/z/model/util.py:1", -10, "/x/model/util.py:1")],
        )

    def test_a_line_that_lives_longer_or_grows_away_from_the_peak(self):
        a, b = ([{"filename": "a.py", "line": line, "name": "f"}] for line in (1, 2))
        for name, history in (
            ("old.db", fresh(0, 10, frames=a) + freed(0, 10) + fresh(100, 50, frames=b)),
            ("longer.db", fresh(0, 10, frames=a) + fresh(100, 50, frames=b)),
            ("larger.db", fresh(0, 30, frames=a) + freed(0, 30) + fresh(100, 50, frames=b)),
        ):
            self.import_history(history)
            (self.folder / "trace.db").rename(self.folder / name)
        self.assertRegex(self.gpumem("diff", "old.db", "longer.db").stdout, r"\+10 MiB +0 B +10 MiB  a.py:1 in f\n")
        self.assertRegex(
            self.gpumem("diff", "old.db", "larger.db").stdout, r"\+20 MiB .* a.py:1 in f, away from the peak"
        )


class Runs(DiffCase, StandinCase):
    def run_job(self, source, trace, **options):
        self.gpumem("record", "-o", trace, "--", *self.program(source), **options)

    def test_an_upgrade_that_switches_to_managed_memory(self):
        self.run_job("start()\narray = alloc(64 * MIB)", "old.db")
        faults = "kernel = Kernel(b'scale', fault=700); kernel.launch(); call(cuda, 'cuStreamSynchronize', 0)"
        self.run_job(f"start()\narray = make('cuMemAllocManaged', 64 * MIB, 1)\n{faults}; exit(1)", "new.db", status=1)
        for trace, version in (("old.db", "24.1"), ("new.db", "25.2")):
            for name in ("attrs", "cudf"):
                self.query("INSERT INTO facts VALUES (NULL, 1, 'package', ?, ?)", f"{name}-x", version, trace=trace)
        self.gpumem("report", "old.db", "--format=json", "-o", "old.json")
        for old in ("old.db", "old.json"):
            diff = self.diff(old)
            self.assertIn("switched from plain to managed memory: 64 MiB, most from job.py:2", diff["warnings"][0])
            self.assertEqual([(k["name"], k["change"]) for k in diff["kinds"]], [("managed", "new"), ("plain", "gone")])
            self.assertEqual([finding["kind"] for finding in diff["new_findings"]], ["illegal-address"])
            self.assertEqual(
                [(f["name"], f["old"], f["new"]) for f in diff["facts"]],
                [(name, "24.1", "25.2") for name in ("cudf-x", "attrs-x")],
            )
        for form in ("text", "markdown"):
            text = self.gpumem("diff", "old.db", "new.db", f"--format={form}").stdout
            self.assertRegex(text, r"(?s)illegal-address.*to managed memory.*exit status 1.*cudf-x[ |]+24.1[ |]+25.2")
        self.assertEqual(self.diff("new.db", "old.db")["gone_findings"][0]["kind"], "illegal-address")

    def test_owners_handles_and_settings(self):
        job = "start(); t = Torch(); t.init(); t.empty(MIB)\nfor _ in range({}): handle('cublasCreate_v2')"
        self.run_job(job.format(1), "old.db")
        self.run_job(job.format(3), "new.db", env={"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64"})
        diff = self.diff()
        (handles,) = diff["handles"]
        self.assertEqual(
            [handles[key] for key in ("name", "old_peak_count", "new_peak_count", "location")],
            ["cuBLAS", 1, 3, "job.py:2"],
        )
        self.assertEqual([(owner["name"], owner["change"]) for owner in diff["owners"]], [("cuBLAS", "grew")])
        self.assertEqual(
            [(fact["kind"], fact["name"], fact["old"], fact["new"]) for fact in diff["facts"]],
            [
                ("allocator", "pytorch settings", None, "max_split_size_mb:64"),
                ("environment", "PYTORCH_CUDA_ALLOC_CONF", None, "max_split_size_mb:64"),
            ],
        )
        self.assertIn("Nothing changed", self.gpumem("diff", "old.db", "old.db").stdout)

    def test_handles_that_come_and_go(self):
        job = "start(); alloc(MIB)\nfor _ in range({}): call(cuda, 'cuStreamDestroy_v2', make('cuStreamCreate', 0))"
        self.run_job(job.format(1), "old.db")
        self.run_job(job.format(9), "new.db")
        self.assertRegex(self.gpumem("diff", "old.db", "new.db").stdout, r"\+8 +1 +9  stream, .*job.py:2, made in all")

    def test_runs_that_know_less(self):
        self.run_job("start(); alloc(MIB)", "old.db")
        self.import_history(fresh(0, 20))
        diff = self.diff(new="trace.db")
        self.assertEqual((diff["owners"], diff["handles"], {f["kind"] for f in diff["facts"]}), ([], [], {"allocator"}))
        self.gpumem("record", "-o", "idle.db", "--", "true")
        self.assertIn("the new run has no CUDA activity", self.diff(new="idle.db")["warnings"])
        self.assertIn("the old run has no CUDA activity", self.diff("idle.db", "old.db")["warnings"])
        self.assert_refused("diff", "old.db", says="two runs")
        self.assert_refused("diff", "old.db", "none.db", says="none.db: No such file")


if __name__ == "__main__":
    main()
