"""What else a real job may use: PyTorch's profiler, Nsight Systems, NVTX, the recorder's fallback hook, and CUDA 12."""

import json
import os
import shutil
import sys
import unittest

from gpu import GpuCase, needs
from support import GPUMEM, MIB, ROOT, main

CUDA_12 = os.environ.get("GPUMEM_CUDA12")
PROFILED = """if True:
    import torch
    x = torch.ones(1024, 1024, device="cuda")
    for _ in range(2):
        with torch.profiler.profile() as profile:
            (x @ x).sum().item()
            torch.empty(100 * 2**20, dtype=torch.uint8, device="cuda")
        print(sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()))
    kept = torch.empty(300 * 2**20, dtype=torch.uint8, device="cuda")"""


@needs("torch")
class Neighbours(GpuCase):
    def test_the_profiler_and_the_recorder_both_see_everything(self):
        for teardown in ("0", "1"):
            settings = {"TEARDOWN_CUPTI": teardown}
            done = self.record_python("-c", PROFILED, env=settings)
            self.assertTrue(all(int(count) >= 3 for count in done.stdout.split()), done.stdout + done.stderr)
            for view in ("requests", "driver_allocations"):
                sizes = self.query(f"SELECT DISTINCT size FROM {view} WHERE pool = 'pytorch' AND size >= ?", 100 * MIB)
                self.assertEqual(sizes, [(100 * MIB,), (300 * MIB,)])
            self.assertTrue(self.report()["complete"])

    def test_phases_and_versions(self):
        source = """if True:
            import torch
            with torch.cuda.nvtx.range("forward"):
                x = torch.ones(64, 64, device="cuda")
                torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start("inner"))
                x @ x
            print(torch.__version__.split("+")[0])"""
        version = self.record_python("-c", source).stdout.strip()
        self.assertEqual(
            self.query("SELECT type, text FROM events WHERE type LIKE 'phase%'"),
            [("phase-begin", "forward"), ("phase-begin", "inner"), ("phase-end", None), ("phase-end", None)],
        )
        facts = {(kind, name): value for kind, name, value in self.query("SELECT kind, name, value FROM facts")}
        self.assertEqual(facts["package", "torch"].split("+")[0], version)
        for fact in (("driver", "version"), ("driver", "cuda"), ("library", "cuBLAS")):
            self.assertRegex(facts[fact], r"^\d+\.\d+")

    def test_the_fallback_hook(self):
        job = ROOT / "samples" / "train.py"
        source = (
            f"import json, runpy, torch; runpy.run_path('{job}', run_name='__main__');"
            "print(json.dumps(torch.cuda.memory_stats()))"
        )
        done = self.record_python("-c", source, env={"GPUMEM_PYTORCH_TRACKER": "0"})
        stats, report = json.loads(done.stdout.splitlines()[-1]), self.report()
        self.assertEqual(
            [report[key] for key in ("requests", "peak_requested_bytes", "peak_reserved_bytes")],
            [stats[key] for key in ("allocation.all.allocated", "allocated_bytes.all.peak", "reserved_bytes.all.peak")],
        )
        self.assert_ledger_closes()


@needs("torch")
@unittest.skipUnless(shutil.which("nsys"), "needs nsys")
class Nsight(GpuCase):
    PROFILE = ("nsys", "profile", "--sample=none", "--cpuctxsw=none", "--resolve-symbols=false", "-o", "profile")
    JOB = (sys.executable, "-c", "import torch; print(int(torch.ones(12345, device='cuda').sum()))")

    def test_inside_the_recorder(self):
        done = self.record(*self.PROFILE, *self.JOB, status=None)
        self.assertIn("12345", done.stdout)
        self.assertIn("took gpumem's place", done.stderr)
        self.assertFalse(self.report()["complete"])

    def test_around_the_recorder(self):
        done = self.run_program(*self.PROFILE, GPUMEM, "record", "--", *self.JOB, status=None)
        self.assertIn("12345", done.stdout)
        self.assertIn("will not see this command", done.stdout + done.stderr)
        self.assertEqual(self.query("SELECT count(*) FROM requests WHERE size = ?", 4 * 12345), [(1,)])


@unittest.skipUnless(CUDA_12, "needs GPUMEM_CUDA12: the runtime's and CUPTI's wheels for a GPU with CUDA 12")
class Cuda12(GpuCase):
    def test_the_same_build_records_cuda_12(self):
        source = f"""if True:
            import ctypes
            runtime, memory = ctypes.CDLL("{CUDA_12}/nvidia/cuda_runtime/lib/libcudart.so.12"), ctypes.c_void_p()
            runtime.cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(10 * 2**20))
            runtime.cudaMallocAsync(ctypes.byref(memory), ctypes.c_size_t(2**20), None)
            runtime.cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(2**42))
            print(*set(line.split("/")[-1] for line in open("/proc/self/maps") if "cupti" in line))"""
        self.assertEqual(self.record_python("-c", source).stdout.split(), ["libcupti.so.12"])
        self.assertEqual(self.query("SELECT kind, size FROM requests"), [("plain", 10 * MIB), ("async", MIB)])
        self.finding("out-of-capacity", "error", "cuMemAlloc")
        self.assert_ledger_closes()


if __name__ == "__main__":
    main()
