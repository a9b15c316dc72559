"""Faults on the GPU, and the work that they are traced to."""

from gpu import HERE, SAMPLES, WORKLOADS, GpuCase, needs, needs_toolkit, place
from support import line_of, main


class Faults(GpuCase):
    @needs_toolkit
    def test_sample_bad_index(self):
        program = self.build_cuda(SAMPLES / "bad_index.cu")
        self.record(program, status=1)
        finding = self.finding("illegal-address", "error", "one of several launches")
        self.assertIn("kernel scatter", " ".join(finding["evidence"]))
        self.assertIn("record --sync", finding["fixes"][0])
        self.gpumem("record", "--sync", program, status=1)
        self.finding("illegal-address", "error", "in kernel scatter", place("bad_index.cu", "// faults"))

    @needs("torch")
    def test_sample_device_assert(self):
        self.gpumem("record", "--sync", *self.python(SAMPLES / "device_assert.py"), status=None)
        self.assertEqual(self.findings(), [("device-assert", "error")])
        self.finding("device-assert", "error", place("device_assert.py", "# asserts"))

    @needs("torch")
    def test_sync_spares_graph_captures(self):
        self.assert_matches_pytorch(self.gpumem("record", "--sync", *self.python(HERE / "jobs.py", "private_pools")))

    @needs("cupy")
    def test_sticky_error(self):
        self.record_python(WORKLOADS / "failures.py", "sticky_error", status=1)
        finding = self.finding("illegal-address", "error", "kernel scale", "failures.py:")
        self.assertRegex(" ".join(finding["evidence"]), r"cuMemAlloc\w+ at \S+ is not at fault")

    @needs("torch")
    def test_stale_graph(self):
        self.record_python(WORKLOADS / "failures.py", "stale_graph", status=None)
        self.finding("illegal-address", "error", "cuGraphLaunch", "failures.py:")


@needs("torch", "cupy")
class Accesses(GpuCase):
    def access(self, *arguments, **options):
        return self.gpumem("record", "--access", *self.python(*arguments), **options)

    def assert_faults(self, *options):
        real, simulated = (self.replay(*options, device=device, status=1) for device in ("cuda", "sim"))
        self.assertEqual((real["outcome"], real["failure"]["status"]), ("illegal-address", 700))
        self.assertEqual(
            (simulated["outcome"], simulated["failure"]["event"]), ("illegal-address", real["failure"]["event"])
        )

    def test_sample_stale_tensor(self):
        self.access(SAMPLES / "stale_tensor.py")
        self.assertEqual(self.findings(), [("stale-pointer", "warning")])
        self.finding(
            "stale-pointer",
            "warning",
            "kernel twice",
            *(place("stale_tensor.py", f"# {step}") for step in ("allocated", "freed", "used")),
        )
        self.assertEqual(self.replay(device="cuda")["silent_accesses"], 1)
        self.assert_faults("--strategy=guard")

    def test_access_sticky_error(self):
        source = WORKLOADS / "failures.py"
        self.access(source, "sticky_error", status=1)
        lines = (f":{line_of(source, text)}" for text in ("weights = cupy.ones", "del weights"))
        self.finding("stale-pointer", "error", "kernel scale", *lines)
        self.assert_faults()

    def test_access_stale_graph(self):
        source = WORKLOADS / "failures.py"
        self.access(source, "stale_graph", status=None)
        lines = (f":{line_of(source, text)}" for text in ("table = torch.ones", "del table"))
        self.finding("stale-pointer", "error", "elementwise_kernel", "graph", *lines)
        self.assert_faults()

    def healthy(self, *arguments):
        self.access(*arguments)
        self.assertGreater(self.query("SELECT count(*) FROM events WHERE type = 'access'")[0][0], 100)
        self.assertEqual([f["summary"] for f in self.report()["findings"] if f["kind"] == "stale-pointer"], [])

    def test_access_compiled(self):
        self.healthy(HERE / "jobs.py", "compiled_with_workers")
        self.assertEqual(self.findings(), [])

    def test_access_train(self):
        self.healthy(SAMPLES.parent / "train.py")
        for strategy in ("guard", "async"):
            self.assertEqual(self.replay(f"--strategy={strategy}", device="cuda")["outcome"], "ok")

    def test_access_gpt2_varlen(self):
        self.healthy(WORKLOADS / "models.py", "gpt2_varlen")

    def test_access_gpt2_capped(self):
        self.healthy(WORKLOADS / "models.py", "gpt2_capped")

    def test_access_resnet_benchmark(self):
        self.healthy(WORKLOADS / "models.py", "resnet_benchmark")

    def test_access_llama_generate(self):
        self.healthy(WORKLOADS / "models.py", "llama_generate")

    def test_access_side_stream(self):
        self.healthy(WORKLOADS / "models.py", "side_stream")

    def test_access_cuda_graphs(self):
        self.healthy(WORKLOADS / "models.py", "cuda_graphs")


if __name__ == "__main__":
    main()
