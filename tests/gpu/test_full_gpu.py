"""These fill the GPU, so they must run alone."""

from gpu import HERE, SAMPLES, WORKLOADS, GpuCase, needs, needs_toolkit, place
from support import ROOT, main


@needs("torch")
class FullGpu(GpuCase):
    def test_the_recorder_owns_up_to_its_cost(self):
        source = """if True:
            import ctypes
            cuda, context, free = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
            cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
            cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
            print(free.value)"""
        alone = int(self.run_program(*self.python("-c", source)).stdout)
        recorded = int(self.record_python("-c", source).stdout)
        self.assertEqual(self.owners().get("recorder", 0), alone - recorded)

    def test_real_oom(self):
        self.assert_matches_pytorch(self.record_python(HERE / "jobs.py", "fills_the_gpu"))
        replay = self.replay(device="cuda", status=1)
        self.assertEqual(
            (replay["requests"], replay["repeats_recording"], replay["failure"]["as_recorded"]), (2, True, True)
        )
        self.assert_refused("replay", "--device=cuda", "--capacity=1TiB", status=3, says="the real GPU ran out")

    def test_smaller_capacity(self):
        self.record_python(ROOT / "samples" / "train.py")
        self.assertEqual(self.replay(device="auto")["device"], "cuda")
        real, simulated = (self.replay("--capacity=1.5GiB", device=device, status=1) for device in ("cuda", "sim"))
        self.assertEqual(real["failure"], simulated["failure"])

    def test_handle_starved(self):
        self.record_python(WORKLOADS / "failures.py", "handle_starved")
        self.finding(
            "starved-outside-pool", "error", "CUBLAS_STATUS_ALLOC_FAILED", "cublasCreate needed 64 MiB", "failures.py:"
        )
        self.assert_replays_starving("cublasCreate", "CUBLAS_STATUS_ALLOC_FAILED")

    @needs("cupy")
    def test_solver_starved(self):
        self.record_python(WORKLOADS / "failures.py", "solver_starved", status=1)
        self.finding(
            "starved-outside-pool", "error", "CUSOLVER_STATUS_INTERNAL_ERROR", "cusolverDnCreate needed", "failures.py:"
        )
        self.assert_replays_starving("cusolverDnCreate", "CUSOLVER_STATUS_INTERNAL_ERROR")

    @needs("cupy")
    def test_cupy_retries_a_plan(self):
        self.record_python(
            "-c",
            """if True:
            import cupy
            cupy.empty(cupy.cuda.Device().mem_info[0] - 12 * 2**20, dtype=cupy.uint8)
            cupy.cuda.cufft.Plan1d(1_000_003, cupy.cuda.cufft.CUFFT_C2C, 4)""",
        )
        self.assertEqual(self.query("SELECT DISTINCT library, recovered FROM failures"), [("cuFFT", 1)])
        self.assertEqual(self.findings(), [])

    def test_sample_other_process(self):
        self.record_python(SAMPLES / "other_process.py", status=1)
        self.assertEqual(self.findings(), [("other-process", "error")])
        self.assertIn(place("other_process.py", "# crowded out"), self.report()["findings"][0]["summary"])

    def test_sample_starved_plan(self):
        self.record_python(SAMPLES / "starved_plan.py", status=1)
        self.finding("starved-outside-pool", "error", "cufft", place("starved_plan.py", "# starves"))
        self.assertEqual(
            [self.replay(*fix, device="cuda", status=None)["outcome"] for fix in ([], ["--retry-outside"])],
            ["oom", "ok"],
        )

    @needs_toolkit
    def test_sample_starved_handle(self):
        program = self.build_libtorch(SAMPLES / "starved_handle.cpp")
        self.record(program, status=-6)
        finding = self.finding(
            "starved-outside-pool", "error", "cublasCreate", place("starved_handle.cpp", "// starves")
        )
        self.assertIn(finding["fixes"][0].split(": ")[1], (SAMPLES / "starved_handle.cpp").read_text())
        self.assert_replays_starving("cublasCreate", "CUBLAS_STATUS_ALLOC_FAILED")
        self.gpumem("record", "-o", "fixed.db", program, "fixed")
        self.assertEqual(self.findings("fixed.db"), [])


if __name__ == "__main__":
    main()
