"""The driver's rarer calls, statuses and places, on the stand-in. The ids are those of CUDA 13.5's headers."""

import json

from recorded import StandinCase
from support import BUILD, GIB, MIB, main

FAULT = "Kernel(b'mine', fault={}).launch(); cuda.cuStreamSynchronize(0); alloc(MIB)"


class Statuses(StandinCase):
    def verdict(self, status, says):
        self.record_source("start(); alloc(MIB)\n" + FAULT.format(status))
        return self.finding("illegal-address", "error", says)

    def test_a_kernels_own(self):
        for status, name, fix in ((721, "TENSOR_MEMORY_LEAK", "tcgen05.dealloc"), (226, "CONTAINED", "other GPU")):
            finding = self.verdict(status, f"CUDA_ERROR_{name} in kernel mine at job.py:2")
            self.assertEqual([fix in text for text in finding["fixes"]], [True])
        self.assertEqual(self.replay()["recorded"]["outcome"], "fault")

    def test_no_kernel_is_blamed_for_what_came_from_outside(self):
        for status, says in ((810, "the MPS server ended"), (911, "outside the GPU"), (214, "hardware error")):
            self.assertNotIn("mine", str(self.verdict(status, says)))
        self.assert_refused("export", "--format=reproducer", "-o", "again.c", says="came from outside the program")


class Work(StandinCase):
    def test_every_sort_of_copy_and_fill_is_a_suspect_until_its_stream_is_waited_for(self):
        # Each with its id, and the number of words before its stream.
        calls = {
            "cuMemcpyBatchAsync": (776, 8),
            "cuMemcpyBatchAsync_v2": (796, 7),
            "cuMemcpy3DBatchAsync_v2": (798, 3),
            "cuMemcpyWithAttributesAsync": (837, 4),
            "cuMemcpy3DWithAttributesAsync": (839, 2),
            "cuMemcpy3DPeerAsync": (321, 1),
            "cuMemsetD2D32Async": (226, 5),
        }
        plain = {"cuMemcpy2D_v2": 287, "cuMemcpy3D_v2": 290, "cuMemcpyPeer": 318, "cuMemsetD2D8_v2": 252}
        self.record_source(f"""
            start(); done, busy = make("cuStreamCreate", 0), make("cuStreamCreate", 0)
            for name, (number, before) in {calls}.items():
                traced(name, number, *[0] * before, done); traced(name, number, *[0] * before, busy)
            for name, number in {plain}.items():
                traced(name, number)
            call(cuda, "cuStreamSynchronize", done); traced("cuCtxSynchronize", 17, status=700)
        """)
        self.assertCountEqual(
            self.query("SELECT call FROM events JOIN sites ON sites.id = site WHERE type = 'work'"),
            [(name.split("_")[0],) for name in calls | plain],
        )

    def test_their_ranges_are_checked(self):
        # Each reaches from x to 1 MiB past its end.
        calls = (
            "'cuMemsetD2D16_v2', 253, x, 2 * MIB, 0, MIB // 2, 6",
            "'cuMemcpy2D_v2', 287, words(0, 0, 1, 0, 0, 0, 0, 0, 1, 2, 0, x, 0, 2 * MIB, MIB, 5)",
            "'cuMemcpyBatchAsync_v2', 796, words(y, y), words(y, x), words(8, 11 * MIB), 2, 0, 0, 0, 0",
            "'cuMemcpy3DBatchAsync_v2', 798, 1, words(1, y, 0, 0, 0, 1, x, MIB, 5, 0, MIB, 1, 3, 0), 0, 0",
        )
        source = "start(); x, y = alloc(10 * MIB), alloc(20 * MIB)\n" + "\n".join(f"traced({c})" for c in calls)
        self.gpumem("record", "--access", "--", *self.program(source))
        findings = [finding for finding in self.report()["findings"] if finding["kind"] == "stale-pointer"]
        self.assertEqual(["runs 1 MiB past its end" in finding["summary"] for finding in findings], [True] * 4)

    def test_recaptured_work_is_no_suspect(self):
        self.record_source(f"""
            start(); stream = make("cuStreamCreate", 0); call(cuda, "standin_capture", stream)
            traced("cuStreamBeginRecaptureToGraph", 846, stream); Kernel(b"captured").launch(stream)
            {FAULT.format(700)}
        """)
        self.finding("illegal-address", "error", "in kernel mine")


class Places(StandinCase):
    def test_host_and_managed_pools_are_not_the_gpus(self):
        self.record_source("""
            start(); host, given = make("cuMemPoolCreate", words(1, 3, *[0] * 9)), words(77)
            traced("cuMemGetDefaultMemPool", 801, given, words(0), 2)
            take = lambda at, *more, **how: traced("cuMemAllocFromPoolAsync", 611, words(at), *more, 0, **how)
            take(2**40, 2**30, host); take(2**41, 3 * 2**30, 77); alloc(2 * MIB)
            take(0, 2**50, host, status=2)
            traced("cuMemFreeAsync", 600, 2**40, 0); traced("cuMemFreeAsync", 600, 2**41, 0)
        """)
        self.assertEqual(
            self.query("SELECT kind, size, complete_event > 0 FROM driver_allocations WHERE size > 0"),
            [("pinned", GIB, 1), ("managed", 3 * GIB, 1), ("plain", 2 * MIB, None)],
        )
        ledger = self.report()["ledgers"][0]
        self.assertEqual((ledger["pinned_bytes"], ledger["managed_bytes"]), (GIB, 3 * GIB))
        self.assertEqual(self.owners(), {"context": 300 * MIB, "driver": 2 * MIB})
        self.assertNotIn(("out-of-capacity", "error"), self.findings())

    def test_a_locality_domain_is_part_of_its_gpu(self):
        self.record_source(
            """
            start(); domain = 6 | (1 | 3 << 8) << 32; at = words(2**40)
            traced("cuMemCreate", 549, at, 2 * MIB, words(1, domain, 0, 0), 0)
            node = words(10, 0, 1, domain, *[0] * 11, 4 * MIB, 2**41)
            traced("cuGraphAddNode_v3", 863, 0, 0, 0, 0, 0, node)
            pool = make("cuMemPoolCreate", words(1, domain, *[0] * 9))
            traced("cuMemAllocFromPoolAsync", 611, at, 6 * MIB, pool, 0, status=2)
            """,
            env={"STANDIN_GPUS": "2"},
        )
        self.assertEqual(
            self.query("SELECT kind, size, gpu FROM driver_allocations WHERE size > 0"),
            [("physical", 2 * MIB, 1), ("graph-node", 4 * MIB, 1)],
        )
        self.assertEqual(self.query("SELECT size, gpu FROM failures"), [(6 * MIB, 1)])

    def test_a_handle_imported_by_its_maker_counts_once(self):
        self.record_source("""
            start(); traced("cuMemCreate", 549, words(70), 8 * MIB, words(1, 1, 0, 0), 0)
            traced("cuMemImportFromShareableHandle", 555, words(71), 3, 1)
            traced("cuMemRelease", 550, 71); alloc(2 * MIB)
        """)
        self.assertEqual(self.report()["peak_requested_bytes"], 10 * MIB)

    def test_newer_makers_of_handles(self):
        self.record_source("""
            start(); traced("cuGreenCtxStreamCreate", 758, words(5), 0, 1); traced("cuStreamDestroy_v2", 326, 5)
            call(ctypes.CDLL("libnccl.so.2"), "ncclCommGrow", 0, 2, 0, 1, words(0), 0)
        """)
        self.assertEqual(
            self.query("SELECT call, kind, size, free_event > 0 FROM handles WHERE kind != 'context'"),
            [("cuGreenCtxStreamCreate", "stream", 0, 1), ("ncclCommGrow", "library-handle", 20 * MIB, None)],
        )

    def test_mig_instances_and_mps_clients_are_told_apart(self):
        for way in ("MIG", "MPS"):
            self.record_source("start(); alloc(2 * MIB)", env={f"STANDIN_{way}": "1", "STANDIN_OTHERS": str(GIB)})
            self.assertEqual(self.owners(), {"context": 300 * MIB, "driver": 2 * MIB})
            self.assertEqual(self.query("SELECT substr(uuid, 1, 4) FROM gpus"), [("MIG-" if way == "MIG" else "GPU-",)])


class Devices(StandinCase):
    def test_a_cap_names_its_gpu(self):
        source = """
            torch = Torch(); torch.init(); handle("cublasCreate_v2")
            torch.free(torch.empty(7 * 2**30), False); torch.empty(free_bytes() - 24 * MIB)
            handle("cublasCreate_v2")
        """
        self.record_source(source)
        self.query("UPDATE gpus SET ordinal = 3")
        self.assertRegex(self.gpumem("report").stdout, r"memory_fraction\(0.967\d, device=3\)\n")
        self.assertRegex(self.gpumem("tune", "--device=sim").stdout, r"memory_fraction\(0.9\d+, device=3\)\n")
        self.query("UPDATE processes SET rank = 3")
        self.assertIn("device=3)  # give each rank its own device", self.gpumem("report").stdout)

    def test_rmms_pools_are_made_on_their_gpu(self):
        rows = "".join(f"1,10:00:00.000000,allocate,{at << 32:#x},{100 * MIB},0\n" for at in (1, 2))
        (self.folder / "log.csv").write_text("Thread,Time,Action,Pointer,Size,Stream\n" + rows)
        self.gpumem("import", "log.csv", "-o", "trace.db")
        self.query("UPDATE gpus SET ordinal = 2")
        advice = json.loads(self.gpumem("tune", "--device=sim", "--format=json").stdout)
        lines = {candidate["strategy"]: candidate["apply"] for candidate in advice["candidates"]}
        self.assertRegex(lines["rmm-pool"], r"^rmm.reinitialize\(.* \* 2\*\*20, devices=2\)$")
        self.assertRegex(lines["rmm-arena"], r"; cudaSetDevice\(2\); rmm.mr.set_current_device_resource\(.*\)\)$")


class Unloads(StandinCase):
    def run_in_turn(self, first, second):
        self.record_source(f"""
            import _ctypes, shutil, sqlite3, time; start(); places = set()
            for size, build, name in ((MIB, "FIRST", "{first}"), (2 * MIB, "SECOND", "{second}")):
                shutil.copy(f"{BUILD}/tests/libplugin_{{build}}.so", "new"); os.replace("new", name)
                plugin = ctypes.CDLL("./" + name); places.add(ctypes.cast(plugin.run, ctypes.c_void_p).value)
                call(plugin, "run", size); _ctypes.dlclose(plugin._handle)
                while not sqlite3.connect("trace.db").execute(f"SELECT 1 FROM requests WHERE size={{size}}").fetchall():
                    time.sleep(0.05)
            assert len(places) == 1
        """)
        return self.query("""
            SELECT size, function, stack_frames.line FROM allocations JOIN sites ON sites.id = site
                JOIN stack_frames ON stack_frames.stack = native_stack
            WHERE kind = 'plain' AND file LIKE '%/plugin.c' ORDER BY size, depth
        """)

    def test_a_library_at_an_unloaded_ones_address_has_its_own_lines(self):
        expected = [(MIB, "first", 107), (MIB, "run", 112), (2 * MIB, "second", 211), (2 * MIB, "run", 216)]
        for names in (("a.so", "b.so"), ("rebuilt.so", "rebuilt.so")):
            self.assertEqual(self.run_in_turn(*names), expected)


if __name__ == "__main__":
    main()
