"""Faults on the GPU, and the work that they are traced to."""

from gpu import HERE, SAMPLES, WORKLOADS, GpuCase, needs, needs_toolkit, needs_workloads, place
from support import main


class Faults(GpuCase):
    @needs_toolkit
    def test_sample_bad_index(self):
        program = self.build_cuda(SAMPLES / "bad_index.cu")
        self.record(program, status=1)
        finding = self.finding("illegal-address", "error", "suspect")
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

    @needs_workloads
    @needs("cupy")
    def test_sticky_error(self):
        self.record_python(WORKLOADS / "failures.py", "sticky_error", status=1)
        finding = self.finding("illegal-address", "error", "kernel scale", "failures.py:")
        self.assertRegex(" ".join(finding["evidence"]), r"cuMemAlloc\w+ at \S+ is not at fault")

    @needs_workloads
    @needs("torch")
    def test_stale_graph(self):
        self.record_python(WORKLOADS / "failures.py", "stale_graph", status=None)
        self.finding("illegal-address", "error", "cuGraphLaunch", "failures.py:")


if __name__ == "__main__":
    main()
