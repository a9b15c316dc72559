from pathlib import Path

from gpu import HERE, GpuCase, needs_toolkit
from support import MIB, ROOT, line_of, main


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

    def test_a_library_after_a_dlclose_has_its_own_lines(self):
        source, shifts = HERE / "runtime.cu", {"first": 0, "second": 100}
        for name, shift in shifts.items():
            (self.folder / f"{name}.cu").write_text("\n" * shift + source.read_text())
            self.build_cuda(f"{name}.cu", "-shared", "-Xcompiler=-fPIC").rename(self.folder / f"{name}.so")
        job = "library = ctypes.CDLL(f'./{name}.so'); assert not library.main(); _ctypes.dlclose(library._handle)"
        self.record_python("-c", f"import _ctypes, ctypes\nfor name in {list(shifts)}: {job}")
        lines = self.query("""
            SELECT file, stack_frames.line FROM allocations JOIN sites ON sites.id = site
                JOIN stack_frames ON stack_frames.stack = native_stack
            WHERE kind = 'plain' AND function = 'main' AND file LIKE '%.cu' ORDER BY event
        """)
        plain = line_of(source, "// plain")
        self.assertEqual(
            [(Path(file).stem, line) for file, line in lines], [(name, plain + shift) for name, shift in shifts.items()]
        )


@needs_toolkit
class RarerCalls(GpuCase):
    def run_part(self, part, *options, status=0):
        self.gpumem("record", *options, "--", self.build_c(HERE / "places.c"), part, status=status)

    def test_host_and_managed_pools(self):
        self.run_part("pools")
        self.assertEqual(
            self.query("SELECT kind, size / ?, complete_event > 0 FROM driver_allocations WHERE size > 0", MIB),
            [("pinned", 128, 1), ("pinned", 64, 1), ("managed", 256, 1), ("async", 32, 1)],
        )
        self.assertEqual(self.owners()["driver"], 32 * MIB)
        self.assert_ledger_closes()

    def test_green_context(self):
        self.run_part("green")
        self.assertEqual(self.query("SELECT free_event > 0 FROM handles WHERE call = 'cuGreenCtxStreamCreate'"), [(1,)])
        self.assert_ledger_closes()

    def test_copies(self):
        self.run_part("copies", "--access", status=1)
        self.finding("illegal-address", "error", "chief suspect is kernel crash")
        events = "FROM events JOIN sites ON sites.id = site WHERE call LIKE 'cuMem%' AND type = ?"
        sizes = {
            "cuMemcpyBatchAsync": [MIB, MIB],
            "cuMemcpy3DBatchAsync": [4096, 8192 + 3072 + 512],
            "cuMemsetD2D32Async": [2048 + 64],
            "cuMemcpy2D": [612, 1124],
            "cuMemcpyPeer": [777, 777],
        }
        self.assertCountEqual(self.query(f"SELECT call {events}", "work"), [(call,) for call in sizes])
        self.assertEqual(
            self.query(f"SELECT call, size {events}", "access"), [(call, n) for call in sizes for n in sizes[call]]
        )

    def test_own_handle_imported(self):
        self.run_part("import")
        self.assertEqual(self.owners()["driver"], 256 * MIB)
        self.assertEqual(
            self.query("SELECT kind, size / ?, complete_event > 0 FROM driver_allocations WHERE size > 0", MIB),
            [("physical", 256, 1), ("address-range", 256, 1), ("mapping", 256, 1)],
        )
        self.assert_ledger_closes()


if __name__ == "__main__":
    main()
