"""Each sample in samples/failures gives its finding, and the ledger closes. These can share a GPU."""

from gpu import CUDA, HERE, SAMPLES, WORKLOADS, GpuCase, needs, needs_toolkit, place
from support import MIB, main


@needs("torch", "cupy")
class Samples(GpuCase):
    def sample(self, name, kind, severity, marker, *arguments, status=0):
        self.record_python(SAMPLES / name, *arguments, status=status)
        self.assertEqual(self.findings(), [(kind, severity)])
        self.assert_ledger_closes()
        return self.finding(kind, severity, place(name, marker))

    def test_sample_fragmentation(self):
        finding = self.sample("fragmentation.py", "fragmentation", "error", "# fails", status=1)
        self.assertIn(place("fragmentation.py", "# pins"), finding["evidence"][1])
        setting = finding["fixes"][0].removeprefix("export PYTORCH_CUDA_ALLOC_CONF=")
        self.gpumem(
            "record",
            "-o",
            "fixed.db",
            *self.python(SAMPLES / "fragmentation.py"),
            env={"PYTORCH_CUDA_ALLOC_CONF": setting},
        )
        # It does keep a result of each step.
        self.assertEqual(self.findings("fixed.db"), [("leak", "warning")])

    def test_sample_out_of_capacity(self):
        self.sample("out_of_capacity.py", "out-of-capacity", "error", "# fails", status=1)

    def test_sample_leak(self):
        self.sample("leak.py", "leak", "warning", "# leaks")

    def test_sample_stream_cache(self):
        self.sample("stream_cache.py", "stream-cache", "warning", "# cached")

    def test_sample_setting_ignored(self):
        self.sample("setting_ignored.py", "setting-ignored", "warning", "# not expandable")

    def test_sample_pinned_rounding(self):
        self.record_python(SAMPLES / "pinned_rounding.py")
        self.finding("pinned-rounding", "note", "512 MiB", place("pinned_rounding.py", "# rounded"))

    def test_sample_stray_context(self):
        if len(self.run_program("nvidia-smi", "-L").stdout.splitlines()) < 2:
            self.skipTest("needs two GPUs")
        self.sample("stray_context.py", "stray-context", "warning", "# stray")

    @needs_toolkit
    def test_sample_allocator_unsupported(self):
        self.run_program(
            "cc",
            "-shared",
            "-fPIC",
            f"-I{CUDA}/include",
            HERE / "pluggable.c",
            f"-L{CUDA}/lib64/stubs",
            "-lcuda",
            "-o",
            "plain.so",
        )
        self.sample("allocator_unsupported.py", "allocator-unsupported", "error", "# asks", "./plain.so", status=1)
        self.assertEqual(self.replay(status=1)["outcome"], "unsupported")

    @needs_toolkit
    def test_sample_hidden_stacks(self):
        self.record(self.build_cuda(SAMPLES / "hidden_stacks.cu"))
        self.finding("hidden-memory", "warning", "kernel histogram", place("hidden_stacks.cu", "// costly"))
        self.finding("unfreed", "note", place("hidden_stacks.cu", "// never freed"))
        self.assert_ledger_closes()


@needs("torch", "cupy")
class Ledger(GpuCase):
    def job(self, name):
        self.assert_matches_pytorch(self.record_python(HERE / "jobs.py", name))
        self.assertEqual(self.findings(), [])

    def test_workspace_search(self):
        self.job("workspace_search")
        self.assertEqual(self.query("SELECT DISTINCT recovered FROM failures"), [(1,)])

    def test_one_rank_nccl(self):
        self.job("one_rank_nccl")
        self.assertGreater(self.owners()["NCCL"], 8 * MIB)
        self.assertEqual(
            self.query(
                "SELECT library, free_event > 0 FROM handles WHERE library = 'NCCL' AND kind = 'library-handle'"
            ),
            [("NCCL", 1)],
        )

    def test_every_library(self):
        self.job("every_library")
        made = {library for (library,) in self.query("SELECT library FROM handles WHERE kind = 'library-handle'")}
        self.assertLessEqual({"cuBLAS", "cuSOLVER", "cuFFT", "cuSPARSE", "cuDNN"}, made)
        self.finding("pinned-rounding", "note", "512 MiB")

    def test_beside_another_process(self):
        self.job("beside_another_process")
        self.assertGreater(self.finding("other-process", "note")["bytes"], 4000 * MIB)

    def test_cupy_pool(self):
        requested, reserved = map(int, self.record_python(HERE / "cupy_job.py").stdout.split())
        report = self.report()
        self.assertEqual((report["final_requested_bytes"], report["final_reserved_bytes"]), (requested, reserved))
        self.assertEqual(self.query("SELECT count(DISTINCT thread), count(*) FROM requests"), [(3, 900)])
        self.assertAlmostEqual(
            self.replay(device="cuda")["peak_reserved_bytes"] / report["peak_reserved_bytes"], 1, delta=0.02
        )
        self.assert_ledger_closes()


@needs("torch", "cupy")
class Workloads(GpuCase):
    def fault(self, name, kind, severity, *says, status=0):
        self.record_python(WORKLOADS / "failures.py", name, status=status)
        self.finding(kind, severity, "failures.py:", *says)
        self.assert_ledger_closes()

    def test_setting_ignored(self):
        self.fault("setting_ignored", "setting-ignored", "warning", "expandable_segments")
        self.assertEqual(len(self.findings()), 1)

    def test_no_cache_info(self):
        self.fault("no_cache_info", "allocator-unsupported", "error", "cacheInfo", status=1)

    def test_leak(self):
        self.fault("leak", "leak", "warning", "8 MiB more with each of 50 steps")

    def test_big_stack(self):
        self.fault("big_stack", "hidden-memory", "warning", "kernel deep")

    def test_graph_leak(self):
        self.fault("graph_leak", "leak", "warning", "graph")
        self.finding("hidden-memory", "warning", "graphs")

    def test_stream_per_call(self):
        self.fault("stream_per_call", "stream-cache", "warning", "24 streams")
        self.assertEqual(len(self.findings()), 1)


if __name__ == "__main__":
    main()
