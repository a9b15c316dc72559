"""RMM's, JAX's and CuPy's real pools, against their own statistics."""

import importlib.util
import json
import re
from pathlib import Path

from gpu import CUDA, HERE, GpuCase, needs, needs_toolkit
from support import GIB, MIB, line_of, main

JOBS = HERE / "pool_jobs.py"
GROWING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
SMALL = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.03"}


def place(marker):
    return f"pool_jobs.py:{line_of(JOBS, marker)}"


def figures(done):
    return json.loads(done.stdout.splitlines()[-1])


class PoolCase(GpuCase):
    def assert_near(self, ours, theirs, what):
        print(f"{self._testMethodName}: {what} {ours:,} against {theirs:,} ({ours / theirs - 1:+.2%})")
        self.assertLessEqual(abs(ours - theirs), theirs * 0.02, what)

    def assert_matches(self, theirs, pool, strategy):
        report = self.report()
        self.assertEqual([(found["pool"], found["allocator"]) for found in report["pools"]], [(pool, strategy)])
        self.assertGreaterEqual(report["requests"], 500)
        self.assert_near(report["requests"], theirs["requests"], "requests")
        in_use = report["pools"][0]["peak_in_use_bytes"] or report["peak_requested_bytes"]
        self.assert_near(in_use, theirs["in_use"], "peak in use")
        self.assertEqual(report["peak_reserved_bytes"], theirs["reserved"])
        for device in ("sim", "cuda"):
            self.assert_near(self.replay(device=device)["peak_reserved_bytes"], theirs["reserved"], f"{device} replay")
        self.assertTrue(report["complete"])
        self.assertEqual(self.findings(), [])
        self.assert_ledger_closes()


@needs("cupy")
class CuPy(PoolCase):
    def test_cupy_pool(self):
        self.assert_matches(figures(self.record_python(JOBS, "cupy_pool")), "cupy", "cupy")

    def test_cupy_edges(self):
        self.assertEqual(self.record_python(HERE / "cupy_edges.py").stdout, "refused\n")
        self.assertEqual(
            self.query("SELECT size, complete_event IS NOT NULL FROM requests"),
            [(1000, 1), (2000, 0), (3000, 0), (4000, 1)],
        )
        self.assertEqual(
            self.query("SELECT type, size FROM events WHERE type IN ('limit', 'failure')"),
            [("limit", MIB), ("failure", 2 * MIB + 1)],
        )


@needs("rmm")
class Rmm(PoolCase):
    def test_rmm_pool(self):
        theirs = figures(self.record_python(JOBS, "rmm_pool"))
        self.assert_matches(theirs, "rmm", "rmm-pool")
        self.assertEqual(self.report()["peak_requested_bytes"], theirs["in_use"])
        self.assertEqual(
            self.query("SELECT count(DISTINCT stream), count(DISTINCT line) FROM requests"),
            [(2, 1)],
        )

    def test_rmm_pool_with_a_maximum(self):
        self.assert_matches(figures(self.record_python(JOBS, "rmm_pool", 2 * GIB)), "rmm", "rmm-pool")

    def test_rmm_arena(self):
        self.assert_matches(figures(self.record_python(JOBS, "rmm_arena")), "rmm", "rmm-arena")

    def test_rmm_log(self):
        theirs = figures(self.run_program(*self.python(JOBS, "rmm_logged", "log.csv")))
        report = self.report("log.dev0.csv")
        self.assertEqual((report["requests"], report["peak_requested_bytes"]), (theirs["requests"], theirs["in_use"]))

    def test_rmm_too_large(self):
        self.record_python(JOBS, "rmm_too_large", status=1)
        finding = self.finding("out-of-capacity", "error", place("# too large"), "RMM's initial size")
        self.assertIn("initial_pool_size=", finding["fixes"][0])

    def test_rmm_overflows(self):
        self.record_python(JOBS, "rmm_overflows", status=1)
        self.finding("out-of-capacity", "error", place("# overflows"), "the pool may not grow")
        self.assertEqual(self.replay(status=1)["requests"], 2)

    @needs("torch")
    def test_rmm_serves_pytorch(self):
        self.record_python(JOBS, "rmm_serves_pytorch", status=1)
        self.finding("allocator-unsupported", "error", "cacheInfo", place("# asks"))
        self.assertEqual([pool["pool"] for pool in self.report()["pools"]], ["rmm"])


@needs("librmm")
@needs_toolkit
class RmmFromCpp(PoolCase):
    SOURCE = HERE / "rmm_job.cpp"

    def setUp(self):
        super().setUp()
        site = Path(importlib.util.find_spec("librmm").origin).parents[1]
        options = [f"-I{site}/librmm/include/rapids", "-lrmm", "-lrapids_logger", "-lcudart"]
        for folder in (site / "librmm", site / "rapids_logger", CUDA):
            options += [f"-I{folder}/include", f"-L{folder}/lib64", f"-Wl,-rpath,{folder}/lib64"]
        self.run_program("c++", "-std=c++20", "-g", "-O2", self.SOURCE, "-Wl,--no-as-needed", *options, "-o", "program")

    def assert_exact(self, strategy, *arguments):
        done = self.record("./program", *arguments)
        theirs, report = figures(done), self.report()
        self.assertNotIn("gpumem: warning", done.stderr)
        self.assert_matches(theirs, "rmm", strategy)
        self.assertEqual((report["requests"], report["peak_requested_bytes"]), (theirs["requests"], theirs["in_use"]))
        self.assertEqual(self.replay()["peak_reserved_bytes"], theirs["reserved"])
        self.assertEqual(self.query("SELECT DISTINCT line FROM requests"), [(line_of(self.SOURCE, "// requests"),)])

    def test_cpp_pool(self):
        self.assert_exact("rmm-pool", "pool", 32)

    def test_cpp_arena(self):
        self.assert_exact("rmm-arena", "arena", 2048)

    def test_cpp_pool_overflows(self):
        self.record("./program", "capped", 256, status=1)
        place = f"rmm_job.cpp:{line_of(self.SOURCE, '// requests')}"
        fix = self.finding("out-of-capacity", "error", place, "may not grow")["fixes"][0]
        self.assert_exact("rmm-pool", "pool", int(re.search(r"cuda_memory_resource{}, (\d+)};", fix)[1]) // MIB)


@needs("jax")
class Jax(PoolCase):
    def assert_matches_a_plain_run(self, settings):
        theirs = figures(self.run_program(*self.python(JOBS, "jax_pool"), env=settings))
        self.gpumem("record", "--jax-requests", *self.python(JOBS, "jax_pool"), env=settings)
        self.assert_matches(theirs, "jax", "bfc")

    def test_jax_growing(self):
        self.assert_matches_a_plain_run(GROWING)

    def test_jax_preallocated(self):
        self.assert_matches_a_plain_run(SMALL)

    def test_jax_opaque(self):
        theirs = figures(self.record_python(JOBS, "jax_pool", env=GROWING))
        report = self.report()
        self.assertEqual(
            (report["requests"], report["peak_requested_bytes"], report["peak_reserved_bytes"]),
            (0, theirs["in_use"], theirs["reserved"]),
        )
        self.assertIn("opaque", self.gpumem("report").stdout)
        self.assert_refused("replay", says="--jax-requests")
        self.assert_ledger_closes()

    def test_jax_deep_step(self):
        self.gpumem("record", "--jax-requests", *self.python(JOBS, "jax_deep_step"), env=SMALL, status=1)
        self.finding("out-of-capacity", "error", place("# a second copy"))
        self.assertNotIn("leak", [kind for kind, _ in self.findings()])

    def test_jax_overflows(self):
        self.record_python(JOBS, "jax_overflows", env=SMALL, status=1)
        self.finding("out-of-capacity", "error", place("# too many"))


if __name__ == "__main__":
    main()
