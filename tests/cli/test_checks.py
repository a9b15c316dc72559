import gzip
import json

from histories import SNAPSHOTS, SnapshotCase, frames, freed, fresh, oom
from recorded import StandinCase
from support import DATA, MIB, main

JOB = """
start()
weights = alloc(32 * MIB)
for step in range(20):
    free(alloc(8 * MIB))
"""
KEEPS_MORE = JOB.replace("for step", "# The edit moves the loop.\nkept = alloc(64 * MIB)\nfor step")


class CheckCase(StandinCase):
    def run_job(self, source, trace, *options, **more):
        self.gpumem("record", "-o", trace, *options, "--", *self.program(source), **more)

    def checks(self, *arguments, status):
        report = json.loads(self.gpumem("report", "--format=json", *arguments, status=status).stdout)
        self.assertEqual(report["verdict"], ["passed", "failed", "unjudged"][status])
        return report["checks"]

    def assert_unjudged(self, *arguments, says):
        done = self.gpumem("report", *arguments, status=2)
        self.assertIn(says, done.stderr)
        self.assertIn("check NOT JUDGED", done.stdout)


class Limits(CheckCase):
    def test_each_metric_has_its_own_peak(self):
        self.run_job("start(); t = Torch(); t.init(); t.empty(3 * MIB); alloc(16 * MIB)", "trace.db")
        outside = 316 * MIB
        for option, peak in (
            ("--max-peak={}", outside + 4 * MIB),
            ("--max-peak={} --metric=reserved", 4 * MIB),
            ("--max-peak={} --metric=requested", 3 * MIB),
            ("--max-outside={}", outside),
        ):
            with self.subTest(option):
                self.assertEqual(self.checks(*option.format(peak).split(), status=0)[0]["bytes"], peak)
                self.checks(*option.format(peak - 1).split(), status=1)
        causes = self.checks("--max-outside=300MiB", status=1)[0]["causes"]
        self.assertEqual([cause["name"] for cause in causes], ["context", "The program's own allocations"])

    def test_fail_on(self):
        self.run_job("start()\nfor _ in range(40): alloc(2 * MIB)", "trace.db")
        leak, unfreed, cache = self.checks("--fail-on=leak,unfreed", "--fail-on=stream-cache,leak", status=1)
        self.assertEqual([c["outcome"] for c in (leak, unfreed, cache)], ["failed", "failed", "passed"])
        self.assertIn("job.py:2", leak["summary"])
        self.run_job(JOB, "beside.db", env={"STANDIN_OTHERS": str(1024 * MIB)})
        self.assertIn("note: other processes", self.gpumem("report", "beside.db", "--fail-on=other-process").stdout)
        self.assertEqual([f["location"] for f in self.report("beside.db")["findings"]], [None, "job.py:2"])

    def test_a_kind_that_the_trace_cannot_show_passes_with_a_warning(self):
        self.run_job(JOB, "trace.db")
        self.assertEqual(self.checks("--fail-on=leak", status=0)[0]["remarks"], [])
        self.query("UPDATE pools SET opaque = 1")
        leak, stale = self.checks("--fail-on=leak,stale-pointer", status=0)
        self.assertIn("which is opaque", leak["remarks"][0])
        self.assertIn("record --access", stale["remarks"][0])
        accessed = DATA / "traces" / "access_cuda_graphs.db.xz"
        self.assertEqual(self.checks(accessed, "--fail-on=stale-pointer", status=0)[0]["remarks"], [])

    def test_a_failure_that_was_not_the_gpus_is_told_apart(self):
        self.run_job(JOB + "os.kill(os.getpid(), 9)", "trace.db", status=None)
        verdict = self.gpumem("report").stdout.splitlines()[1]
        self.assertRegex(verdict, "exit status 137, but no GPU failure was found. It was killed.*host memory")

    def test_a_failed_command_fails_every_check(self):
        self.run_job(JOB, "good.db")
        self.run_job(JOB + "raise SystemExit(7)", "trace.db", status=7)
        self.gpumem("report")
        checks = self.checks("--max-peak=1T", "--max-outside=1T", "--fail-on=leak", "--baseline=good.db", status=1)
        self.assertEqual([(c["outcome"], "exit status 7" in c["summary"]) for c in checks], [("failed", True)] * 4)
        self.assert_unjudged("good.db", "--baseline=trace.db", says="failed with exit status 7")

    def test_what_cannot_be_judged(self):
        self.gpumem("record", "-o", "idle.db", "--", "true")
        for option in ("--max-peak=1T", "--max-outside=1T", "--fail-on=leak"):
            self.assert_unjudged("idle.db", option, says="no CUDA activity")
        self.run_job(JOB, "good.db")
        self.assert_unjudged("good.db", "--baseline=idle.db", says="no CUDA activity")
        self.assert_unjudged("good.db", "--baseline=none.json", "--max-peak=1", says="none.json: No such file")
        for damage, says in (
            ("UPDATE processes SET lost_events = 3", "events are missing"),
            ("INSERT INTO notes VALUES (1, 1, 1, 'a gap')", "events are missing"),
            ("UPDATE run SET exit_status = NULL", "was killed"),
        ):
            (self.folder / "trace.db").write_bytes((self.folder / "good.db").read_bytes())
            self.query(damage)
            self.assert_unjudged("--max-peak=1T", says=says)
            self.gpumem("report", "--format=json", "-o", "saved.json")
            self.assert_unjudged("good.db", "--baseline=saved.json", says=says)

    def test_a_dash_is_standard_output(self):
        self.gpumem("record", "--", "sh", "-c", "true\n\ttrue")
        self.assertIn("recorded: sh -c true  true\n", self.gpumem("report", "-o", "-").stdout)
        self.assertFalse((self.folder / "-").exists())

    def test_every_verb_says_in_json_that_a_trace_is_incomplete(self):
        self.run_job(JOB, "trace.db")
        for lost in (0, 3):
            self.query("UPDATE processes SET lost_events = ?", lost)
            for verb in (["report"], ["replay", "--device=sim"], ["tune", "--device=sim"]):
                self.assertIs(json.loads(self.gpumem(*verb, "--format=json").stdout)["complete"], not lost)

    def test_bad_usage(self):
        for option, says in (
            ("--fail-on=leak,lake", "unknown finding kind 'lake'; the finding kinds are illegal-address"),
            ("--fail-on=", "unknown finding kind"),
            ("--max-growth=5%", "needs --baseline"),
            ("--max-growth=-5%", "is no growth"),
            ("--max-growth=nan%", "is no growth"),
            ("--max-peak=much", "--max-peak: 'much' is not a size"),
            ("--output=", "-o needs a file name"),
            ("--format=xml", "the formats are text, json, html, markdown and junit"),
            ("--metric=outside", "unknown metric"),
        ):
            self.assert_refused("report", option, says=says)


class Baselines(CheckCase):
    def setUp(self):
        super().setUp()
        self.run_job(JOB, "old.db")
        self.gpumem("report", "old.db", "--format=json", "-o", "old.json")
        self.saved = (self.folder / "old.json").read_text()

    def test_growth_names_its_line(self):
        self.run_job(KEEPS_MORE, "trace.db")
        (self.folder / "job.py").unlink()
        (self.folder / "old.json.gz").write_bytes(gzip.compress(self.saved.encode()))
        for baseline in ("--baseline=old.db", "--baseline=old.json", "--baseline=old.json.gz"):
            (check,) = self.checks(baseline, status=1)
            self.assertEqual(
                [(c["aspect"], c["name"], c["growth"]) for c in check["causes"]],
                [("line", "job.py:4", 64 * MIB), ("owner", "The program's own allocations", 64 * MIB)],
            )
            self.checks(baseline, "--max-growth=64MiB", status=0)
            self.checks(baseline, "--max-growth=20%", status=0)
            self.checks(baseline, "--max-growth=20%", "--metric=requested", status=1)
        done = self.gpumem("report", "--baseline=old.json", "--format=junit", "-o", "out.xml", status=1)
        self.assertRegex(done.stderr, r"\+64 MiB +line +job.py:4 in <module>: new")
        self.assertIn("<failure", (self.folder / "out.xml").read_text())
        self.checks("old.db", "--baseline=trace.db", status=0)

    def test_the_saved_report_is_the_same_for_another_run_on_another_runner(self):
        self.folder = self.folder / "elsewhere"
        self.folder.mkdir()
        self.run_job(JOB, "again.db", env={"CUDA_VISIBLE_DEVICES": "0"})
        for change in (
            "UPDATE gpus SET uuid = 'GPU-another'",
            "UPDATE processes SET host = 'another'",
            "UPDATE run SET command = '/another/python job.py --token=secret'",
        ):
            self.query(change, trace="again.db")
        self.assertIn("Nothing changed", self.gpumem("diff", "../old.db", "again.db").stdout)
        self.assertEqual(self.gpumem("report", "again.db", "--format=json").stdout, self.saved)
        self.assertIn('"pid"', self.gpumem("report", "again.db", "--format=json", "--verbose").stdout)
        self.gpumem("report", "again.db", "--baseline=/dev/stdin", input=self.saved)

    def test_each_gpu_of_a_process_is_held_to_its_own_past(self):
        job = "start(0); alloc({} * MIB)\nstart(1); alloc({} * MIB)"
        self.run_job(job.format(10, 50), "old.db")
        self.run_job(job.format(60, 50), "trace.db")
        (check,) = self.checks("--baseline=old.db", "--max-growth=45MiB", status=1)
        self.assertIn("of GPU 0 grew by 50 MiB", check["summary"])
        self.assertEqual((check["causes"][0]["name"], check["causes"][0]["growth"]), ("job.py:1", 50 * MIB))
        self.run_job(job.format(50, 10), "trace.db")
        self.query("UPDATE gpus SET ordinal = ordinal + 1", trace="old.db")
        self.query("UPDATE gpus SET ordinal = 1 - ordinal + 2")
        self.checks("--baseline=old.db", status=0)

    def test_another_gpu_or_driver_is_flagged(self):
        self.assertEqual(self.checks("old.db", "--baseline=old.json", status=0)[0]["remarks"], [])
        self.query("UPDATE gpus SET name = 'Other GPU'", trace="old.db")
        self.query("UPDATE facts SET value = '1.2' WHERE kind = 'driver' AND name = 'cuda'", trace="old.db")
        gpu, driver = self.checks("old.db", "--baseline=old.json", status=0)[0]["remarks"]
        self.assertRegex(gpu, "another GPU.*Other GPU")
        self.assertRegex(driver, "another driver.*1.2")

    def test_broken_and_handwritten_baselines(self):
        for text, says in (
            (self.saved[:500], "is not JSON, or is cut short"),
            ("<<<<<<< HEAD\n" + self.saved, "bad.json"),
            ('{"name": "x"}', "is not a saved report"),
            ('{"a":' * 100_000, "is not JSON"),
            ('{"report_version": 2}', "newer gpumem"),
            ('{"complete": true, "peak_process_bytes": -1}', "'peak_process_bytes' has an impossible value"),
            ('{"complete": true, "ranks": [{"same_as": 0}]}', "'same_as'"),
            ('{"complete": true, "ranks": [{"lines": [7]}]}', "'lines'"),
            ('{"complete": true, "ranks": []}', "no CUDA activity"),
        ):
            (self.folder / "bad.json").write_text(text)
            self.assert_unjudged("old.db", "--baseline=bad.json", says=says)
        (self.folder / "mine.json").write_text(f'{{"complete": true, "peak_requested_bytes": {39 * MIB}}}')
        self.assertEqual(self.checks("old.db", "--baseline=mine.json", status=1)[0]["metric"], "requested")
        self.assert_refused("report", "old.db", "--baseline=old.json", "-o", "old.json", says="overwrite the baseline")


class Imports(SnapshotCase, CheckCase):
    def test_gpt2_under_the_native_allocator_grows_by_between_5_and_10_percent(self):
        self.gpumem("import", SNAPSHOTS / "gpt2_varlen.expandable.pickle.xz", "-o", "old.db")
        self.gpumem("report", "old.db", "--format=json", "-o", "old.json")
        self.assertLess((self.folder / "old.json").stat().st_size, 8192)
        self.import_named("gpt2_varlen.native")
        for baseline in ("--baseline=old.db", "--baseline=old.json"):
            (check,) = self.checks(baseline, "--max-growth=5%", status=1)
            self.assertEqual((check["metric"], check["causes"][0]["name"]), ("reserved", "PyTorch's pool"))
            self.assertIn("also changed: allocator pytorch, from expandable to caching", check["remarks"])
            self.checks(baseline, "--max-growth=10%", status=0)
        self.checks("--baseline=old.json", "--metric=requested", status=0)
        self.assert_unjudged("--max-peak=1T", "--metric=process", says="does not have the process peak")
        self.assert_unjudged("--max-outside=1T", says="does not have the outside peak")

    def against(self, old, new, *options, status):
        self.import_history(old)
        (self.folder / "trace.db").rename(self.folder / "old.db")
        self.import_history(new)
        return self.checks("--baseline=old.db", *options, status=status)[0]

    def test_growth_that_is_spread_thin_is_still_named(self):
        old, new = (
            [event for n in range(150) for event in fresh(100 * n, mib, frames=frames(("a.py", n + 1)))]
            for mib in (20, 22)
        )
        causes = self.against(old, new, "--metric=requested", status=1)["causes"]
        self.assertEqual([cause["growth"] for cause in causes], [2 * MIB] * 5)

    def test_growth_inside_idle_memory_is_pointed_out(self):
        segment, request = fresh(0, 100)
        check = self.against([segment, {**request, "size": 50 * MIB}], [segment, request], status=0)
        self.assertIn("the requested peak grew by 50 MiB", check["remarks"][0])

    def test_a_baseline_that_ran_out_of_memory_is_flagged(self):
        check = self.against(fresh(0, 100) + oom(500, 10), fresh(0, 100), status=0)
        self.assertIn("the baseline met an error", check["remarks"][0])

    def test_lines_are_not_blamed_where_the_baseline_has_no_stacks(self):
        lines = fresh(0, 100, frames=frames(("a.py", 1))) + fresh(100, 20, frames=frames(("a.py", 2)))
        check = self.against(fresh(0, 100), lines, status=1)
        self.assertEqual([(cause["aspect"], cause["growth"]) for cause in check["causes"]], [("owner", 20 * MIB)])
        self.assertEqual(check["remarks"], ["lines cannot be compared: the old run has no stacks"])
        diff = json.loads(self.gpumem("diff", "trace.db", "old.db", "--format=json").stdout)
        self.assertEqual(
            (diff["lines"], diff["warnings"]), ([], ["lines cannot be compared: the new run has no stacks"])
        )

    def test_a_limit_lists_the_lines_that_are_live_at_the_peak(self):
        early = fresh(0, 60, frames=frames(("a.py", 1))) + freed(0, 60)
        self.import_history(early + fresh(100, 100, frames=frames(("a.py", 2))))
        (check,) = self.checks("--max-peak=1M", "--metric=requested", status=1)
        self.assertEqual([cause["name"] for cause in check["causes"]], ["a.py:2"])

    def test_a_log_has_only_requests(self):
        (self.folder / "log.csv").write_text(
            "Thread,Time,Action,Pointer,Size,Stream\n1,10:00:00.0,allocate,0x100,512,0\n"
        )
        self.assertIsNone(self.report("log.csv")["peak_reserved_bytes"])
        leak, fault = self.checks("log.csv", "--fail-on=leak,illegal-address", status=0)
        self.assertIn("too short to tell", leak["remarks"][0])
        self.assertIn("only a recording can show that kind", fault["remarks"][0])
        self.assertEqual(self.checks("log.csv", "--max-peak=511", status=1)[0]["metric"], "requested")
        self.assert_unjudged("log.csv", "--max-peak=1T", "--metric=reserved", says="does not have the reserved peak")


if __name__ == "__main__":
    main()
