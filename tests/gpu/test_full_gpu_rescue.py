"""`record --rescue` at a full GPU. Tests that run side by side take turns at it."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

from gpu import HERE, SAMPLES, WORKLOADS, GpuCase, needs, needs_toolkit
from support import GPUMEM, MIB, line_of, main

JOBS = HERE / "rescue_jobs.py"
RAPIDS_PYTHON = os.environ.get("GPUMEM_RAPIDS_PYTHON")


def place(marker):
    return f"rescue_jobs.py:{line_of(JOBS, marker)}"


@contextlib.contextmanager
def turn():
    with open(Path(tempfile.gettempdir()) / f"gpumem-tests-{os.getuid()}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def kill(job):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)


class RescueCase(GpuCase):
    def setUp(self):
        super().setUp()
        with turn():
            self.env["GPUMEM_LEAST_FREE"] = self.run_program(*self.python(HERE / "last_bytes.py")).stdout.strip()

    def start(self, *options, command):
        job = subprocess.Popen(
            [GPUMEM, "record", *options, "--", *map(str, command)],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.addCleanup(kill, job)
        return job

    def ready(self, *job, ways=(["-o", "plain.db"], ["--rescue"])):
        """The job without the option and with it, both waiting for their turn."""
        jobs = [self.start(*options, command=self.python(JOBS, *job)) for options in ways]
        for started in jobs:
            if started.stdout.readline() != "ready\n":
                self.fail(started.stderr.read())
        return jobs

    def finish(self, job, given="", timeout=12):
        try:
            out, errors = job.communicate(given + "\n", timeout)
        except subprocess.TimeoutExpired:
            kill(job)
            out, errors = job.communicate()
        print(f"{self.id()}: status {job.returncode}\n{out[-1000:]}{errors[-2500:]}", flush=True)
        return subprocess.CompletedProcess(job.args, job.returncode, out.strip(), errors)

    def assert_finished(self, rescued, prints, *says):
        self.assertEqual((rescued.returncode, rescued.stdout), (0, prints), rescued.stderr)
        self.assertNotRegex(rescued.stderr, "Traceback|gpumem: warning")
        self.assertIn("gpumem: rescued ", rescued.stderr)
        findings = self.report()["findings"]
        self.assertEqual([finding for finding in findings if finding["severity"] == "error"], [])
        summaries = " ".join(finding["summary"] for finding in findings if finding["kind"] == "rescued")
        for text in says:
            self.assertIn(text, summaries)
        self.assertIn(("rescued", "warning"), self.findings())
        self.assertEqual(self.replay()["outcome"], "ok")
        self.assertLessEqual(self.report()["unexplained_bytes"], 8 * MIB)

    def assert_rescued(self, *job, fails, prints="", says=(), offered=True):
        plain, rescued = self.ready(*job)
        with turn():
            plain, rescued = self.finish(plain), self.finish(rescued)
        self.assertRegex(plain.stderr, fails)
        self.assert_finished(rescued, prints, *says)
        if offered:
            self.assertIn("--rescue", " ".join(self.report("plain.db")["findings"][0]["fixes"]))


@needs("torch", "cupy")
class Starved(RescueCase):
    def test_rescued_handle(self):
        job = ("script", "torch", WORKLOADS / "failures.py", "handle_starved")
        self.assert_rescued(*job, fails="CUBLAS_STATUS_ALLOC_FAILED", says=["cublasCreate", "failures.py:"])

    def test_rescued_solver(self):
        job = ("script", "cupy", WORKLOADS / "failures.py", "solver_starved")
        self.assert_rescued(*job, fails="CUSOLVER_STATUS", says=["cusolverDnCreate", "failures.py:"])

    def test_rescued_plan(self):
        self.assert_rescued("pinned_plan", fails="cuFFT error", prints=str([1.0, 0.0] * 4), says=[place("# the plan")])

    def test_rescued_nccl(self):
        self.assert_rescued("lazy_nccl", fails="out of memory|NCCL error", prints="[0.0, 1.0, 2.0, 3.0]")

    def test_rescued_stack(self):
        self.assert_rescued("large_stack", fails="OUT_OF_MEMORY", prints="10", says=[place("# the launch")])
        self.assertRegex(self.report("plain.db")["findings"][0]["summary"], r"needed [\d.]+ [MG]iB")

    def test_rescued_kernels(self):
        self.assert_rescued(
            "new_kernels",
            fails="out of memory",
            prints="right",
            says=["cuLaunchKernel", "rescue_jobs.py:", "pool released"],
        )

    def test_rescued_pools(self):
        says = [place("# CuPy's turn"), place("# PyTorch's turn")]
        self.assert_rescued("two_pools", fails="OutOfMemoryError", prints="8 8", says=says)

    def test_rescued_first_uses(self):
        program = HERE / "first_uses.py"
        (job,) = self.ready("script", "torch,cupy,cupyx.scipy.sparse", program, ways=[["--rescue"]])
        with turn():
            done = self.finish(job, timeout=30)
        backward = f"first_uses.py:{line_of(program, '# the product')} (backward)"
        # Whichever call comes first on a line is the one that is rescued.
        lines = [f"first_uses.py:{line_of(program, use)}" for use in ("conv2d", "svdvals", "linalg.inv", "fft.fft(")]
        self.assert_finished(done, "[]", backward, *lines, "cublasCreate", "cufft", "cuStreamCreate")
        self.assertNotIn("caught-oom", [finding["kind"] for finding in self.report()["findings"]])

    @needs("jax")
    def test_rescued_beside_jax(self):
        self.assert_rescued("greedy_jax", fails="CUSOLVER_STATUS|out of memory", prints="1.0", offered=False)

    @needs_toolkit
    def test_rescued_libtorch(self):
        """GPUMEM_STARVED_HANDLE may name the sample, already built."""
        program = os.environ.get("GPUMEM_STARVED_HANDLE") or self.build_libtorch(SAMPLES / "starved_handle.cpp")
        with turn():
            plain = self.finish(self.start("-o", "plain.db", command=[program]))
            rescued = self.finish(self.start("--rescue", command=[program]))
        self.assertIn("CUBLAS_STATUS_ALLOC_FAILED", plain.stderr)
        self.assert_finished(rescued, "", "cublasCreate", "starved_handle.cpp:")


@unittest.skipUnless(RAPIDS_PYTHON, "needs cuML, in the interpreter that GPUMEM_RAPIDS_PYTHON names")
class RapidsCase(RescueCase):
    def python(self, *arguments):
        return [RAPIDS_PYTHON, *arguments]

    def finish_at_verdict(self, job):
        """cuML hangs after it fails."""
        limit = threading.Timer(60, kill, [job])
        limit.start()
        print(file=job.stdin, flush=True)
        told = any(line.startswith("gpumem: error: ") for line in job.stderr)
        limit.cancel()
        kill(job)
        self.assertTrue(told)
        return self.finish(job)


class Rapids(RapidsCase):
    def test_rescued_cuml(self):
        plain, rescued = self.ready("script", "cudf,cuml.linear_model", WORKLOADS / "rapids.py")
        with turn():
            rescued, plain = self.finish(rescued, timeout=30), self.finish_at_verdict(plain)
        self.assertNotIn("coefficients", plain.stdout)
        self.assert_finished(rescued, "coefficients [3. 1.]", "rapids.py:")
        self.assertIn("initial_pool_size", " ".join(self.report()["findings"][0]["fixes"]))
        verdict = self.report("plain.db")["findings"][0]
        self.assertEqual(verdict["kind"], "starved-outside-pool")
        self.assertIn("--rescue", " ".join(verdict["fixes"]))


@needs("torch", "cupy")
class NoWorse(RescueCase):
    def assert_still_fits(self, job):
        plain, rescued = self.ready(job)
        with turn():
            plain = self.finish(plain)
            rescued = self.finish(rescued, plain.stdout)
        self.assertEqual((plain.returncode, rescued.returncode, rescued.stdout), (0, 0, plain.stdout))
        self.assertIn("gave up its reserve", rescued.stderr)
        return rescued

    def test_fits(self):
        self.assert_still_fits("fits")

    def test_fits_in_pages(self):
        self.env["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        self.assert_still_fits("fits_in_pages")

    def test_fits_as_two(self):
        self.assertIn("which another process held", self.assert_still_fits("fits_as_two").stderr)

    def test_crowd(self):
        (job,) = self.ready("crowd", ways=[["--rescue"]])
        with turn():
            done = self.finish(job, timeout=40)
        self.assertEqual(done.returncode, 0)
        outcomes = json.loads(done.stdout)
        unrescued = self.query(
            "SELECT call, size, free_bytes, status FROM events JOIN places USING (site)"
            " WHERE type = 'rescue' AND status >= 16"
        )
        self.assertEqual(outcomes.keys() - {"refused"}, {"right", "captured"}, (outcomes, unrescued))
        self.assertEqual(sum(outcomes.values()), 200 * 17)
        self.assertGreater(outcomes["right"], 200 * 8)
        self.assertGreaterEqual(
            self.query("SELECT count(*) FROM events WHERE type = 'rescue' AND status < 16")[0][0], 200
        )


if __name__ == "__main__":
    main()
