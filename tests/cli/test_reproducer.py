"""Reproducers are built by their own head comment and run on the stand-in driver, whose GPU has another size."""

import lzma
import os
import re
import shlex

from histories import SNAPSHOTS
from recorded import STANDIN, StandinCase
from support import DATA, GIB, MIB, main

FILLED = "torch = Torch(); torch.init(); torch.free(torch.empty(free_bytes() - 24 * MIB), False)\n"
OUT_OF_MEMORY = "gave 2 (CUDA_ERROR_OUT_OF_MEMORY), as recorded\n"
FAULT = "cuStreamSynchronize gave 700 (CUDA_ERROR_ILLEGAL_ADDRESS), as recorded\n"


class Reproducers(StandinCase):
    def unpack(self, name):
        (self.folder / "trace.db").write_bytes(lzma.decompress((DATA / "traces" / f"{name}.db.xz").read_bytes()))

    def build(self, *trace):
        source = self.gpumem("export", "--format=reproducer", *trace).stdout
        self.assertLess(source.count("\n"), 100)
        (self.folder / "reproducer.c").write_text(source)
        command = [word for word in shlex.split(re.search("// Build: (.*)", source)[1]) if word != "-lcuda"]
        driver = [f"-I{os.environ['GPUMEM_CUDA_INCLUDE']}", STANDIN / "driver" / "libcuda.so.1"]
        sanitizers = ["-fsanitize=address,undefined"] if "GPUMEM_SANITIZER_RUNTIME" in self.env else []
        self.run_program(*command, *driver, *sanitizers, "-Wall", "-Wextra", "-Werror")
        return source

    def reproduce(self, capacity=16 * GIB, status=1, **env):
        env |= {"STANDIN_CAPACITY": str(capacity), "ASAN_OPTIONS": "detect_leaks=0"}
        return self.run_program("./reproducer", env=env, status=status).stdout

    def refusal(self, says):
        self.assert_refused("export", "--format=reproducer", "-o", "none.c", says=says)
        self.assertFalse((self.folder / "none.c").exists())

    def test_real_shortages_come_back_on_any_gpu(self):
        for name, ending in {
            "starved_handle": "cublasCreate_v2 gave 3 (CUBLAS_STATUS_ALLOC_FAILED), as recorded\n",
            "solver_starved": "cusolverDnCreate gave 7 (CUSOLVER_STATUS_INTERNAL_ERROR), as recorded\n",
            "starved_plan": "cuMemAlloc " + OUT_OF_MEMORY,
            "fragmentation": "cuMemAlloc " + OUT_OF_MEMORY,
            "gpt2_capped": "cuMemAlloc " + OUT_OF_MEMORY,
        }.items():
            with self.subTest(name):
                self.unpack(name)
                self.build()
                for capacity in (2 * GIB, 150109880320, 288 * GIB):
                    self.assertEqual(self.reproduce(capacity), ending)

    def test_recording_it_shows_the_same_failure(self):
        self.record_source(FILLED + "handle('cusolverDnCreate')")
        sql = "SELECT call, library, size, status, free_bytes FROM failures"
        recorded = self.query(sql)
        self.build()
        self.record("./reproducer", status=1, env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.assertEqual(self.query(sql), recorded)

    def test_it_is_the_lack_of_memory_that_makes_it_fail(self):
        self.unpack("starved_handle")
        source = self.build()
        self.assertIn("#define LEFT ((size_t)26345472)", source)
        self.query("UPDATE events SET size = NULL, free_bytes = ? WHERE type = 'failure'", 200 * MIB)
        self.build()
        self.assertEqual(self.reproduce(status=0), "cublasCreate_v2 gave 0\n")

    def test_a_snapshot(self):
        self.assertIn("request of 763 MiB", self.build(SNAPSHOTS / "gpt2_capped.native.pickle.xz"))
        self.assertEqual(self.reproduce(), "cuMemAlloc " + OUT_OF_MEMORY)

    def test_the_programs_own_calls(self):
        physical = "make('cuMemCreate', {}, ctypes.byref((ctypes.c_int * 8)(1, 0, 1)), 0)"
        for call, source in {
            "cuMemAlloc": "alloc({})",
            "cuMemAllocAsync": "make('cuMemAllocAsync', {}, 0)",
            "cuMemCreate": physical,
        }.items():
            with self.subTest(call):
                history = "start(); [free(alloc(n * MIB)) for n in range(1, 500)]\n"
                self.record_source(history + f"[{source.format(3 * GIB)} for _ in range(6)]")
                self.assertIn(f"HOLD(5, {3 * GIB}, {call}(", self.build())
                self.assertEqual(self.reproduce(5 * GIB), f"{call} {OUT_OF_MEMORY}")

    def test_stale_accesses(self):
        for name in ("access_sticky_error", "stale_tensor"):
            self.unpack(name)
            self.assertEqual("passed in silence" in self.build(), name == "stale_tensor")
            self.assertEqual(self.reproduce(), FAULT)
        overrun = "start(); call(cuda, 'cuMemcpyDtoD_v2', alloc(10 * MIB) + 9 * MIB, alloc(20 * MIB), 2 * MIB)"
        self.gpumem("record", "--access", "--", *self.program(overrun))
        self.assertIn("A copy runs 1 MiB past the end", self.build())
        self.assertEqual(self.reproduce(), FAULT)

    def test_a_graph_is_launched_after_the_free(self):
        """The stand-in runs no graphs, so only a real GPU shows the fault."""
        self.unpack("access_stale_graph")
        self.build()
        self.reproduce(status=0, STANDIN_LOG="calls")
        self.assertEqual(
            (self.folder / "calls").read_text().split()[-4:],
            ["cuGraphInstantiateWithFlags", "cuMemFree_v2", "cuGraphLaunch", "cuStreamSynchronize"],
        )

    def test_no_text_of_a_trace_gets_in(self):
        secret = "secret */ #error \\"
        for name in ("starved_handle", "starved_plan", "gpt2_capped", "access_stale_graph"):
            self.unpack(name)
            for table, columns in {
                "run": ["command"],
                "processes": ["host", "command"],
                "gpus": ["name", "uuid"],
                "frames": ["file", "function", "module"],
                "events": ["text"],
                "sites": ["entry", "call"],
            }.items():
                for column in columns:
                    self.query(f"UPDATE {table} SET {column} = {column} || '_' || ?", secret)
            facts = "INSERT INTO facts (process, kind, name, value) VALUES (1, ?, ?, ?)"
            self.query(facts, "driver", "version", "580.95")
            self.query(facts, "library", "cuBLAS", "13 " + secret)
            source = self.build()
            self.assertNotIn("secret", source)
            self.assertIn("driver: 580.95", source)

    def test_where_none_can_be_made(self):
        for name, says in {
            "cupy_retries_a_plan": "the program recovered",
            "bad_index": "gpumem record --access",
            "device_assert": "CUDA_ERROR_ASSERT came from a kernel's own code",
            "allocator_unsupported": "no driver call failed",
        }.items():
            self.unpack(name)
            self.refusal(says)
        self.record_source(FILLED + "handle('cusolverDnSetStream')")
        self.refusal("cusolverDnSetStream ran out of memory, but a trace holds neither")
        self.record_source("start(); make('cuMemAllocHost_v2', MIB)", env={"STANDIN_FAIL": "cuMemAllocHost_v2:1:2"})
        self.refusal("the host's memory")
        self.record_source("start(); alloc(0)")
        self.refusal("cuMemAlloc failed for another reason than memory")


if __name__ == "__main__":
    main()
