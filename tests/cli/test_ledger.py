"""Handles, owners and CuPy's adapter, on the stand-in driver."""

from recorded import StandinCase
from support import GIB, MIB, main


class Ledger(StandinCase):
    def test_every_owner(self):
        self.record_source("""
            torch = Torch(); torch.init(); torch.free(torch.empty(40 * MIB), False); torch.empty(11 * MIB)
            make("cuStreamCreate", 0); make("cuGraphInstantiateWithFlags", 0, 0)
            plain = Kernel(b"plain", 0, 6 * MIB); plain.launch(); deep = Kernel(b"_Z4deepPi", 2024, 0); deep.launch()
            handle("cusolverDnCreate"); handle("cusolverDnSetStream")
            handle("cublasCreate_v2"); handle("ncclCommInitRank")
            make("cuMemAllocManaged", 5 * MIB, 1); make("cuMemHostAlloc", 7 * MIB, 0)
            make("cuMemAllocAsync", 8 * MIB, 0)
            call(cuda, "standin_charge", 10 * MIB); alloc(3 * MIB)
        """)
        expected = {
            "pytorch": 52,
            "context": 300,
            "streams": 2,
            "graphs": 2,
            "code": 6,
            "cuSOLVER": 106,
            "cuBLAS": 66,
            "NCCL": 100,
            "driver": 11,
            "rounding": 1,
            "unexplained": 10,
        }
        expected = {owner: mib * MIB for owner, mib in expected.items()} | {"kernel-stacks": 10**8}
        self.assertEqual(self.owners(), expected)
        report = self.report()
        self.assertEqual(
            (report["peak_process_bytes"], report["unexplained_bytes"]), (sum(expected.values()), 10 * MIB)
        )
        ledger = report["ledgers"][0]
        self.assertEqual((ledger["managed_bytes"], ledger["pinned_bytes"]), (5 * MIB, 7 * MIB))
        (pool,) = (owner for owner in ledger["owners"] if owner["name"] == "pytorch")
        self.assertEqual([pool[f"{part}_bytes"] for part in ("live", "releasable", "stuck")], [11 * MIB, 40 * MIB, MIB])
        self.assertRegex(self.gpumem("report").stdout, r"kernel stacks +95.4 MiB  kernel deep")
        ((stream,),) = self.query("SELECT event FROM handles WHERE kind = 'stream'")
        self.assertEqual(self.owners(f"--at={stream}"), {"context": 300 * MIB, "pytorch": 52 * MIB, "streams": 2 * MIB})
        self.assertEqual(self.owners("--at=1000s"), expected)

    def test_handles_have_their_cost_line_and_thread(self):
        self.record_source("""
            import threading
            handle("curandCreateGenerator")
            start(); call(ctypes.CDLL("libcusolver.so.12"), "cusolverDnDestroy", handle("cusolverDnCreate"))
            threading.Thread(target=lambda: (start(), handle("cublasCreate_v2"), handle("cublasCreate_v2"))).start()
        """)
        self.assertEqual(
            self.query("SELECT library, call, size, line, free_event > 0 FROM handles WHERE kind = 'library-handle'"),
            [("cuRAND", "curandCreateGenerator", 0, 2, None), ("cuSOLVER", "cusolverDnCreate", 66 * MIB, 3, 1)]
            + [("cuBLAS", "cublasCreate", 66 * MIB, 4, None)] * 2,
        )
        handles = {handle["library"]: handle for handle in self.report("--at=1000s")["ledgers"][0]["handles_by_thread"]}
        self.assertEqual(handles["cuBLAS"]["count"], 2)
        self.assertNotEqual(handles["cuBLAS"]["thread"], handles[None]["thread"])

    def test_library_calls_pass_through_unchanged(self):
        done = self.record_source("""
            weigh = ctypes.CDLL("libcublas.so.13").cublasWeigh; weigh.restype = ctypes.c_double
            number, real = ctypes.c_long, ctypes.c_double
            print([weigh(*map(number, range(1, 7)), real(1), number(7), number(8), real(4)) for _ in range(2)])
        """)
        self.assertEqual(done.stdout, "[204.25, 204.25]\n")
        self.assertIn("never used CUDA", done.stderr)

    def test_another_process_is_not_charged(self):
        source = f"start(); alloc(2 * MIB); os.environ['STANDIN_OTHERS'] = '{3 * GIB}'; alloc(2 * MIB)"
        self.record_source(source, env={"STANDIN_OTHERS": str(GIB)})
        self.assertEqual(self.owners(), {"context": 300 * MIB, "driver": 4 * MIB})
        self.finding("other-process", "note", "3 GiB")
        self.record_source(source, env={"STANDIN_CONTAINER": "1"})
        self.assertIn("NVML cannot tell processes apart", self.gpumem("report").stdout)
        self.assertEqual(self.report()["unexplained_bytes"], 3 * GIB)

    def test_memory_unmapped_behind_the_pools_back(self):
        self.record_source("torch = Torch(); torch.init(); free(torch.empty(40 * MIB))")
        (pool,) = (owner for owner in self.report("--at=1000s")["ledgers"][0]["owners"] if owner["name"] == "pytorch")
        self.assertEqual((pool["bytes"], pool["unmapped_bytes"]), (0, 40 * MIB))


class Cupy(StandinCase):
    def test_every_thread_and_retries(self):
        self.record_source("""
            import _thread, queue, cupy
            start(); done = queue.Queue()
            _thread.start_new_thread(lambda: (start(), done.put(cupy.empty(10 * 2**30))), ())
            cupy.release(done.get())
            cupy.release(cupy.empty(11 * 2**30))
            cupy.Pool().free_all_blocks(); cupy.Pool.limit = 2**30
            cupy.empty(512)
        """)
        self.assertEqual(
            self.query("SELECT pool, line, complete_event > 0 FROM requests"),
            [("cupy", 3, 1), ("cupy", 5, 1), ("cupy", 7, None)],
        )
        self.assertEqual(self.query("SELECT count(*) FROM events WHERE type = 'empty-cache'"), [(1,)])
        self.assertEqual(self.findings(), [])
        for device in ("sim", "cuda"):
            replay = self.replay(device=device)
            self.assertEqual(
                [
                    replay[key]
                    for key in (
                        "strategy",
                        "repeats_recording",
                        "peak_reserved_bytes",
                        "final_reserved_bytes",
                        "pool_limit_bytes",
                    )
                ],
                ["cupy", True, 11 * GIB, 512, GIB],
            )


if __name__ == "__main__":
    main()
