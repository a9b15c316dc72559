from gpu import HERE, GpuCase, needs_toolkit
from support import ROOT, line_of, main


@needs_toolkit
class DriverLayer(GpuCase):
    def test_every_family(self):
        self.assert_sample_recorded(self.build_c(ROOT / "samples" / "allocations.c"))
        self.assertEqual(self.replay(device="cuda")["outcome"], "ok")

    def test_static_runtime(self):
        source = HERE / "runtime.cu"
        self.record(self.build_cuda(source))
        self.assertEqual(
            self.query("SELECT kind, size, line, function, stream, complete_event > 0 FROM requests"),
            [
                ("plain", 1000000, line_of(source, "// plain"), "main", 0, 1),
                ("async", 2000000, line_of(source, "// ordered"), "main", 2, 1),
            ],
        )


if __name__ == "__main__":
    main()
