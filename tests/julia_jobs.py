"""The Julia programs in tests/julia, and what gpumem must say of each, on the stand-in driver and on a GPU alike."""

import os
import re
import tempfile
import unittest

from support import MIB, ROOT, line_of

PROGRAMS = ROOT / "tests" / "julia"
JULIA = os.environ.get("GPUMEM_JULIA")


def place(program, marker):
    return f"{program}:{line_of(PROGRAMS / program, marker)}"


class JuliaReports:
    """Each check reads trace.db."""

    def assert_lines(self):
        source = (PROGRAMS / "lines.jl").read_text().splitlines()
        marks = ((number, re.search(r" # (\d) (.+)", line)) for number, line in enumerate(source, 1))
        self.assertCountEqual(
            self.query(
                "SELECT size, line, function FROM driver_allocations WHERE file LIKE '%/lines.jl' AND kind = 'async'"
            ),
            [(int(mark[1]) * MIB, number, mark[2]) for number, mark in marks if mark],
        )
        in_a_notebook = self.query("SELECT file, line, function FROM driver_allocations WHERE size = ?", 8 * MIB)
        self.assertEqual(in_a_notebook, [("./In[2]", 2, "cell")])
        self.assertEqual(self.findings(), [])

    def assert_stale(self):
        used = place("stale.jl", "# used")
        fault = self.finding("illegal-address", "error", "in kernel scale", used)
        surfaced = rf"cuMemAllocFromPoolAsync at \S*{place('stale.jl', '# surfaces')} is not at fault"
        self.assertRegex(" ".join(fault["evidence"]), surfaced)
        lines = (place("stale.jl", f"# {step}") for step in ("allocated", "freed"))
        stale = self.finding("stale-pointer", "error", "kernel scale", used, *lines)
        self.assertIn("garbage collector", " ".join(stale["evidence"]))
        self.assertIn("GC.@preserve", stale["fixes"][0])
        self.assertEqual(self.replay(status=1)["outcome"], "illegal-address")

    def assert_garbage(self):
        self.assertEqual(self.findings(), [("deferred-free", "warning")])
        finding = self.finding("deferred-free", "warning", "waited for Julia's garbage collector")
        self.assertIn("CUDA.unsafe_free!", finding["fixes"][0])
        self.assertEqual(self.query("SELECT DISTINCT recovered FROM failures"), [(1,)])
        self.assertEqual(self.replay()["outcome"], "ok")

    def assert_uncollected(self):
        self.assertEqual(self.findings(), [])
        self.assertIn("GC.gc()", self.finding("deferred-free", "note", "2.50 GiB", "no full collection")["fixes"][0])

    def assert_collected_early(self):
        self.assertEqual(self.findings(), [])
        self.finding("deferred-free", "note", "768 MiB of dropped arrays", "waited for Julia's garbage collector")

    def assert_old_garbage(self):
        self.assertEqual(self.findings(), [])
        notes = [finding["summary"] for finding in self.report()["findings"]]
        self.assertRegex("\n".join(notes), r"no full collection")

    def assert_snapshots(self):
        self.assertEqual(self.findings(), [("leak", "warning")])
        self.finding("leak", "warning", place("steps.jl", "# saved at times"))

    def assert_leak(self):
        self.assertEqual(self.findings(), [("leak", "error")])
        finding = self.finding("leak", "error", place("steps.jl", "# kept"), "keeps 64 MiB more")
        self.assertIn("(in Layers/model/src/Layers.jl:4)", finding["summary"])
        self.assertIn("Array(x)", finding["fixes"][0])
        self.assertEqual(self.query("SELECT count(*) FROM failures WHERE NOT recovered"), [(1,)])

    def assert_collected_leak(self):
        self.assertEqual(self.findings(), [("leak", "warning")])
        self.finding("leak", "warning", place("steps.jl", "# kept"), "keeps 64 MiB more")

    def assert_skip(self):
        self.finding("caught-oom", "warning", "4 requests", place("steps.jl", "# too large at times"))
        self.assertNotIn("error", dict(self.findings()).values())

    def assert_too_much(self):
        finding = self.finding("out-of-capacity", "error", "900 MiB", place("steps.jl", "# does not fit"))
        self.assertIn("JULIA_CUDA_HARD_MEMORY_LIMIT", " ".join(finding["fixes"]))
        self.assertEqual(self.replay(status=1)["outcome"], "oom")
        self.assertEqual(self.replay("--pool-limit=2GiB")["outcome"], "ok")


@unittest.skipUnless(JULIA, "GPUMEM_JULIA names no Julia; conda-forge has one")
class JuliaJobs(JuliaReports):
    @classmethod
    def setUpClass(cls):
        depot = tempfile.TemporaryDirectory()
        cls.addClassCleanup(depot.cleanup)
        cls.depot = depot.name

    def record_julia(self, program, *arguments, options=(), limit="1024MiB", soft_limit="0", status=0):
        env = {
            "JULIA_DEPOT_PATH": self.depot,
            "JULIA_LOAD_PATH": os.pathsep.join(map(str, PROGRAMS.glob("packages/*/*/src"))),
            "JULIA_CUDA_HARD_MEMORY_LIMIT": limit,
            "JULIA_CUDA_SOFT_MEMORY_LIMIT": soft_limit,
        }
        self.gpumem("record", *options, "--", JULIA, "-t2", PROGRAMS / program, *arguments, env=env, status=status)

    def test_julia_lines(self):
        self.record_julia("lines.jl")
        self.assert_lines()

    def test_julia_stale(self):
        self.record_julia("stale.jl", options=["--access"], status=1)
        self.assert_stale()

    def test_julia_garbage(self):
        self.record_julia("steps.jl", "garbage", 40)
        self.assert_garbage()

    def test_julia_uncollected(self):
        self.record_julia("steps.jl", "garbage", 20, limit="0")
        self.assert_uncollected()

    def test_julia_collected_early(self):
        self.record_julia("steps.jl", "garbage", 120, limit="0", soft_limit="1000MiB")
        self.assert_collected_early()

    def test_julia_old_garbage(self):
        self.record_julia("steps.jl", "window", 24, limit="0", soft_limit="512MiB")
        self.assert_old_garbage()

    def test_julia_snapshots(self):
        self.record_julia("steps.jl", "snapshots", 18)
        self.assert_snapshots()

    def test_julia_tidy(self):
        self.record_julia("steps.jl", "tidy", 20)
        self.assertEqual([f for f in self.report()["findings"] if f["kind"] != "other-process"], [])

    def test_julia_handles_wait_for_finalizers_too(self):
        self.record_julia("steps.jl", "killed", 40, status=None)
        self.assertEqual(self.query("SELECT count(*) FROM handles WHERE kind = 'stream'"), [(41,)])
        self.assertNotIn("leak", [finding["kind"] for finding in self.report()["findings"]])

    def test_julia_leak(self):
        self.record_julia("steps.jl", "leak", 40, status=1)
        self.assert_leak()

    def test_julia_collected_leak(self):
        self.record_julia("steps.jl", "collected_leak", 8)
        self.assert_collected_leak()

    def test_julia_skip(self):
        self.record_julia("steps.jl", "skip", 23)
        self.assert_skip()

    def test_julia_too_much(self):
        self.record_julia("steps.jl", "too_much", 1, status=1)
        self.assert_too_much()
