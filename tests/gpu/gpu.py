"""The base of the tests that need a real GPU. PyTorch and CuPy are looked for in the Python that runs them."""

import ctypes
import functools
import importlib.util
import json
import os
import shutil
import sys
import unittest
from pathlib import Path

from support import MIB, ROOT, Case, line_of

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE / "workloads"
SAMPLES = ROOT / "samples" / "failures"
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


@functools.cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def place(sample, marker):
    return f"{sample}:{line_of(SAMPLES / sample, marker)}"


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return unittest.skipIf(missing, f"needs {missing}")


needs_toolkit = unittest.skipUnless((CUDA / "bin" / "nvcc").exists(), "needs the CUDA toolkit")


@unittest.skipUnless(has_gpu(), "needs a GPU")
class GpuCase(Case):
    def tearDown(self):
        """GPUMEM_KEEP names a folder for the traces, from which tests/data is refreshed."""
        keep = os.environ.get("GPUMEM_KEEP")
        for trace, suffix in (("trace.db", ".db"), ("plain.db", "_plain.db")):
            if keep and (self.folder / trace).exists():
                shutil.copy(self.folder / trace, Path(keep) / (self._testMethodName.removeprefix("test_") + suffix))

    def python(self, *arguments):
        return [sys.executable, *arguments]

    def record_python(self, *arguments, **options):
        return self.record(*self.python(*arguments), **options)

    def assert_matches_pytorch(self, done):
        """Compares the trace with the statistics that the job printed last, and with its own replay."""
        stats = json.loads(done.stdout.splitlines()[-1])
        keys = ("requests", "peak_reserved_bytes", "peak_requested_bytes")
        theirs = [
            stats["allocation.all.allocated"],
            stats["reserved_bytes.all.peak"],
            stats["requested_bytes.all.peak"],
        ]
        report, replay = self.report(), self.replay(status=int(stats.get("oom", 0)))
        self.assertEqual([report[key] for key in keys], theirs)
        self.assertEqual([replay[key] for key in keys], theirs)
        self.assertTrue(replay["repeats_recording"])
        self.assertTrue(report["complete"])
        self.assertNotIn("gpumem: warning", done.stderr)
        self.assert_ledger_closes()
        return report

    def assert_ledger_closes(self):
        report = self.report()
        self.assertGreater(report["ledgers"][0]["measurements"], 0)
        self.assertLessEqual(report["unexplained_bytes"], 8 * MIB)

    def assert_replays_starving(self, call, status):
        failure = self.replay(device="cuda", status=1)["failure"]
        self.assertEqual((failure["call"], failure["status_name"], failure["real_call"]), (call, status, True))
        self.assertEqual(self.replay("--retry-outside", device="cuda")["recorded_failures_passed"], 1)

    def build_c(self, source):
        self.run_program("cc", "-g", f"-I{CUDA}/include", source, f"-L{CUDA}/lib64/stubs", "-lcuda", "-o", "program")
        return self.folder / "program"

    def build_cuda(self, source, *options):
        self.run_program(CUDA / "bin" / "nvcc", "-g", "-O2", source, "-o", "program", *options)
        return self.folder / "program"

    def build_libtorch(self, source):
        torch = Path(importlib.util.find_spec("torch").origin).parent
        includes = [f"-I{torch}/include", f"-I{torch}/include/torch/csrc/api/include", f"-I{CUDA}/include"]
        libraries = ["-Wl,--no-as-needed", "-ltorch", "-ltorch_cuda", "-ltorch_cpu", "-lc10_cuda", "-lc10"]
        linking = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-Wl,--allow-shlib-undefined", *libraries]
        self.run_program(
            "c++",
            "-std=c++20",
            "-g1",
            "-O1",
            *includes,
            source,
            *linking,
            "-pthread",
            f"-L{CUDA}/lib64",
            "-lcudart",
            "-o",
            "program",
        )
        return self.folder / "program"
