"""`record --rescue`, on the stand-in driver."""

import json
import re

from recorded import StandinCase
from support import BUILD, GIB, MIB, main

FULL_CACHE = "torch = Torch(); torch.init(); torch.free(torch.empty(free_bytes() - 24 * MIB), False)"
PINNED_CACHE = "torch = Torch(); torch.init(); torch.empty(free_bytes() - 24 * MIB)"
FULL_RMM = "import rmm.pylibrmm.memory_resource as rmm; start(); rmm.make(free_bytes() - 48 * MIB); rmm.take(MIB)"
HANDLE = "print(bool(handle('cublasCreate_v2')))"
CAPTURE = "stream = make('cuStreamCreate', 0); call(cuda, 'cuStreamBeginCapture_v2', stream, 0)"


class RescueCase(StandinCase):
    def setUp(self):
        super().setUp()
        self.env |= {"STANDIN_MACHINE": str(self.folder / "machine"), "STANDIN_RETRIES": "1"}

    def run_job(self, *lines, option="--rescue", **options):
        """Gives what the job printed, and the lines that tell of rescues."""
        (self.folder / "machine").write_bytes(b"")
        done = self.gpumem("record", *option.split(), "--", *self.program("\n".join(lines)), timeout=60, **options)
        self.assertNotIn("Traceback", done.stderr)
        self.assertNotIn("not recorded", done.stderr)
        return done.stdout.split(), re.findall("^gpumem: rescued (.*)", done.stderr, re.MULTILINE)

    def says_why(self, reason):
        self.assertIn(f"--rescue could not save it: {reason}", " ".join(self.report()["findings"][0]["evidence"]))


class Rescues(RescueCase):
    def test_an_idle_cache_is_flushed_and_the_reserve_kept(self):
        self.assertEqual(self.run_job(FULL_CACHE, HANDLE, option=""), (["False"], []))
        self.assertEqual(self.query("SELECT * FROM events WHERE type IN ('reserve', 'starved', 'rescue')"), [])
        line = (
            "cublasCreate at job.py:2, which found no room for 64 MiB: PyTorch's pool released 14.7 GiB of idle memory"
        )
        self.assertEqual(self.run_job(FULL_CACHE, HANDLE), (["True"], [line]))
        self.assertEqual(self.findings(), [("rescued", "warning")])
        self.assertIn("torch.cuda.empty_cache()", self.finding("rescued", "warning", "job.py:2")["fixes"][0])
        self.assertEqual(self.query("SELECT * FROM failures"), [])
        self.assertEqual(self.owners("--at=1000s")["reserve"], GIB)
        self.assertEqual(self.owners("--at=1000s")["cuBLAS"], 66 * MIB)
        self.assertEqual(self.report()["unexplained_bytes"], 0)
        self.assertIn("gpumem's reserve", self.gpumem("report").stdout)
        self.gpumem("report", "--fail-on=rescued", status=1)

    def test_the_reserve_serves_where_nothing_is_idle(self):
        printed, (line,) = self.run_job(PINNED_CACHE, HANDLE, option="--rescue=200MiB")
        self.assertEqual(printed, ["True"])
        self.assertIn("gpumem gave up its reserve of 200 MiB", line)
        self.assertNotIn("reserve", self.owners("--at=1000s"))
        self.assertEqual(self.report()["unexplained_bytes"], 0)

    def test_rmm_gets_a_size(self):
        self.assertEqual(self.run_job(FULL_RMM, HANDLE)[0], ["True"])
        self.assertIn("initial_pool_size", self.finding("rescued", "warning", "gave up its reserve")["fixes"][0])

    def test_a_c_program(self):
        self.gpumem("record", "--rescue", BUILD / "tests" / "starves_now")
        self.finding("rescued", "warning", "cublasCreate at", "starves.c:")

    def test_a_backward_pass(self):
        job = (FULL_CACHE, "node = torch.forward()", "torch.backward(node, -64 * MIB)")
        for option, kind, severity in (("", "starved-outside-pool", "error"), ("--rescue", "rescued", "warning")):
            self.run_job(*job, option=option)
            fixes = self.finding(kind, severity, "job.py:2 (backward)")["fixes"]
            self.assertIn("release the idle memory just before backward(): torch.cuda.empty_cache()", fixes)

    def test_launches_streams_and_a_librarys_own_threads(self):
        for starved, call in {
            "Kernel(b'deep', 16384).launch() == 0": "cuLaunchKernel",
            "all(make('cuStreamCreate', 0) for _ in range(20))": "cuStreamCreate",
            "bool(handle('ncclCommInitRank'))": "cuMemAlloc",
            "bool(make('cuMemAllocAsync', GIB, 0))": "cuMemAllocAsync",
        }.items():
            with self.subTest(call):
                self.assertEqual(self.run_job("GIB = 2**30", FULL_CACHE, f"print({starved})")[0], ["True"])
                self.assertEqual(
                    self.query("SELECT call FROM events JOIN places USING (site) WHERE type = 'rescue'"), [(call,)]
                )
                self.assertEqual(self.report()["unexplained_bytes"], 0)

    def test_code_gets_room_before_it_is_loaded(self):
        launch = "print(Kernel(b'new', 0, 7 * MIB).launch())"
        for full, means in (FULL_CACHE, "pool released"), (PINNED_CACHE, "gave up its reserve"):
            with self.subTest(means):
                job = full.replace("24 * MIB", "6 * MIB"), launch
                self.assertEqual(self.run_job(*job, option="")[0], ["2"])
                self.assertEqual(self.run_job(*job)[0], ["0"])
                self.finding("rescued", "warning", "cuLaunchKernel at job.py:2", means)
                self.assertEqual(self.owners("--at=1000s")["code"], 7 * MIB)
                self.assertEqual(self.report()["unexplained_bytes"], 0)

    def test_a_kernel_that_needs_no_room_runs_where_none_can_be_made(self):
        job = PINNED_CACHE.replace("24 * MIB", "6 * MIB"), "print(Kernel(b'small').launch())"
        self.assertEqual(self.run_job(*job, option="--rescue=0"), (["0"], []))
        self.assertEqual(self.findings(), [])

    def test_code_that_found_no_room_fails_as_it_would_have(self):
        self.assertEqual(self.run_job(FULL_CACHE, "print(Kernel(b'huge', 0, 40 * MIB).launch())"), (["2"], []))
        self.says_why("the driver refused a second try")

    def test_one_pool_starves_another(self):
        printed, lines = self.run_job(
            f"import cupy; {FULL_CACHE}",
            "print(bool(cupy.empty(4096 * MIB))); cupy.release(cupy.empty(free_bytes() - 24 * MIB))",
            "print(torch.empty(4096 * MIB) > 0)",
        )
        self.assertEqual(printed, ["True", "True"])
        self.assertRegex(lines[0], "^CuPy's pool at job.py:2, .*: PyTorch's pool released")
        self.assertRegex(lines[1], "^PyTorch's pool at job.py:3, .*: CuPy's pool released")
        self.assertEqual(self.findings(), [("rescued", "warning")] * 2)

    def test_jax_settles_for_less_only_where_libraries_would_starve(self):
        for share, size, rescues in ((0.94, 0.94, 1), (0.98, 0.98 * 0.9, 0)):
            with self.subTest(share):
                job = f"from jax._src.xla_bridge import backend; backend(memory_fraction={share}).take(MIB)"
                printed, lines = self.run_job(job, HANDLE)
                self.assertEqual((printed, len(lines)), (["True"], rescues))
                self.assertAlmostEqual(self.report()["peak_reserved_bytes"] / (16 * GIB), size, 3)

    def test_the_reserve_comes_back_when_there_is_room(self):
        printed, lines = self.run_job(
            "import time; start()",
            "for _ in range(2):",
            f"    block = alloc(free_bytes() - 24 * MIB); {HANDLE}; free(block); time.sleep(0.2); free(alloc(MIB))",
        )
        self.assertEqual((printed, len(lines)), (["True", "True"], 2))
        self.finding("rescued", "warning", "2 times")

    def test_a_bad_size(self):
        self.assert_refused("record", "--rescue=lots", "true", says="lots")

    def test_a_reserve_that_cannot_be_had(self):
        done = self.gpumem("record", "--rescue=1TiB", "--", *self.program(f"{FULL_CACHE}\n{HANDLE}"))
        self.assertEqual(done.stdout, "True\n")
        self.assertIn("starts with no reserve of 1 TiB", done.stderr)


class NeverWorse(RescueCase):
    ROOM = (16384 - 300) * MIB

    def test_a_pool_gets_the_reserve_after_its_own_retry(self):
        printed, lines = self.run_job(
            "torch = Torch(); torch.init(); torch.free(torch.empty(4096 * MIB), False)",
            "torch.free(torch.empty(12000 * MIB), False)",
            f"print(torch.empty({self.ROOM} - 10 * MIB) > 0)",
        )
        self.assertEqual((printed, len(lines)), (["True"], 1))
        self.assertRegex(lines[0], "^PyTorch's pool at job.py:3, .*gave up its reserve")
        self.assertTrue(self.replay()["repeats_recording"])
        self.assertIn("have it leave 1 GiB more", self.finding("rescued", "warning")["fixes"][0])

    def test_a_pool_that_will_not_retry_gets_it_at_once(self):
        job = f"torch = Torch(); torch.init(); torch.use_pool(7); print(torch.empty({self.ROOM} - 10 * MIB) > 0)"
        self.assertEqual(self.run_job(job)[0], ["True"])

    def test_another_process_gets_the_reserve(self):
        for left, call in ((1500, "cuMemAlloc"), (1100, "cuDevicePrimaryCtxRetain")):
            with self.subTest(call):
                second = f"from standin import *; start(); print(bool(alloc({left - 310} * MIB)))"
                printed, lines = self.run_job(
                    f"import subprocess, sys; start(); alloc({self.ROOM} - {left} * MIB)",
                    f"subprocess.run([sys.executable, '-c', {second!r}])",
                )
                self.assertEqual(printed, ["True"])
                self.assertRegex(lines[0], f"^{call}.* which another process held")

    def test_a_rescued_context_is_in_the_ledger(self):
        second = "from standin import *; torch = Torch(); torch.init(); torch.empty(100 * MIB)"
        self.run_job(
            f"import subprocess, sys; start(); alloc({self.ROOM} - 1100 * MIB)",
            f"subprocess.run([sys.executable, '-c', {second!r}])",
        )
        self.assertEqual(self.query("SELECT count(*) FROM handles WHERE kind = 'context'"), [(2,)])
        owners = [owner for ledger in self.report()["ledgers"] for owner in ledger["owners"]]
        pools = sorted(owner["bytes"] for owner in owners if owner["owner"] == "pool")
        self.assertEqual(pools, [100 * MIB, self.ROOM - 1100 * MIB])

    def test_a_forked_child_does_not_stand_in_the_way(self):
        printed, _ = self.run_job(
            "import os; start(); reading, writing = os.pipe()",
            "if not os.fork(): os.close(writing); os.read(reading, 1); os._exit(0)",
            f"print(bool(alloc({self.ROOM} - 10 * MIB)), bool(alloc(20 * MIB)))",
        )
        self.assertEqual(printed, ["True", "False"])

    def test_nothing_is_flushed_in_a_capture(self):
        self.assertEqual(self.run_job(FULL_CACHE, CAPTURE, HANDLE, option="--rescue=0"), (["False"], []))
        self.assertEqual(self.query("SELECT * FROM events WHERE type = 'empty-cache'"), [])
        self.says_why("a graph was being captured")

    def test_a_flush_waits_for_another_threads_capture(self):
        printed, _ = self.run_job(
            f"import threading, time; {FULL_CACHE}; {CAPTURE}",
            f"worker = threading.Thread(target=lambda: (start(), {HANDLE})); worker.start(); time.sleep(0.3)",
            "call(cuda, 'cuStreamEndCapture', stream, ctypes.byref(ctypes.c_long())); worker.join()",
            option="--rescue=0",
        )
        self.assertEqual(printed, ["True"])
        ((ended,),) = self.query("SELECT event FROM handles WHERE kind = 'graph'")
        self.assertEqual(self.query("SELECT event > ? FROM events WHERE type = 'segment-free'", ended), [(1,)])

    def test_pytorchs_capture_waits_for_a_flush(self):
        printed, _ = self.run_job(
            f"import threading, time; {FULL_CACHE}",
            f"worker = threading.Thread(target=lambda: (start(), {HANDLE})); worker.start(); time.sleep(0.25)",
            "torch.use_pool(7); torch.use_pool(0); worker.join()",
            option="--rescue=0",
            env={"STANDIN_SLOW_TO_EMPTY": "1"},
        )
        self.assertEqual(printed, ["True"])

    def test_a_call_that_holds_the_gil(self):
        full = "import cupy; start(); cupy.release(cupy.empty(free_bytes() - 24 * MIB))"
        held = "print(bool(make('cublasCreate_v2', library=ctypes.PyDLL('libcublas.so.13'))))"
        self.assertEqual(self.run_job(full, held, option="--rescue=0"), (["False"], []))
        self.says_why("the call held Python's GIL")
        self.assertIn("gave up its reserve", self.run_job(full, held)[1][0])

    def test_a_flush_that_throws(self):
        printed, lines = self.run_job(FULL_CACHE, HANDLE, env={"STANDIN_CANNOT_EMPTY": "1"})
        self.assertEqual(printed, ["True"])
        self.assertIn("gave up its reserve", lines[0])

    def test_a_call_that_is_not_safe_to_repeat(self):
        job = ["start()", CAPTURE, "print(call(cuda, 'cuStreamEndCapture', stream, 0) & 0xFFFF)"]
        self.assertEqual(self.run_job(*job, env={"STANDIN_FAIL": "cuStreamEndCapture:1:2"}), (["2"], []))
        self.assertEqual(self.query("SELECT status FROM events WHERE type = 'rescue'"), [(21,)])

    def test_what_cannot_fit_fails_as_it_would_have(self):
        job = ["torch = Torch(); torch.init(); torch.empty(9000 * MIB)", "print(torch.empty(9000 * MIB))"]
        verdicts = []
        for option in ("", "--rescue"):
            self.assertEqual(self.run_job(*job, option=option), (["-1"], []))
            verdicts.append(([finding["summary"] for finding in self.report()["findings"]], self.owners()))
        self.assertEqual(*verdicts)
        self.says_why("all that could be freed was too little")

    def test_many_threads(self):
        printed, _ = self.run_job(
            "from concurrent.futures import ThreadPoolExecutor; import cupy; start(); made = []",
            "with ThreadPoolExecutor(16, initializer=start) as threads:",
            "    for _ in range(10):",
            "        cupy.release(cupy.empty(free_bytes() - 24 * MIB))",
            "        made += threads.map(handle, ['cublasCreate_v2'] * 16)",
            "print(sum(map(bool, made)))",
        )
        self.assertEqual(printed, ["160"])


class Afterwards(RescueCase):
    def test_replay_and_tune(self):
        self.run_job(FULL_CACHE, HANDLE, "torch.empty(4096 * MIB)")
        replay = self.replay()
        self.assertEqual((replay["outcome"], replay["repeats_recording"], replay["recorded_rescues"]), ("ok", True, 1))
        self.assertEqual(self.replay("--strategy=expandable")["outcome"], "ok")
        # The reserve is no part of what the job needs.
        self.assertEqual(self.replay("--capacity=15.1GiB")["outcome"], "ok")
        tuned = json.loads(self.gpumem("tune", "--device=sim", "--format=json").stdout)
        self.assertIn("counts on --rescue", " ".join(tuned["warnings"]))

    def offer(self, *lines):
        self.assertEqual(self.run_job(*lines, option="")[0], ["False"])
        fixes = self.finding("starved-outside-pool", "error")["fixes"]
        return next((fix.split("gpumem record ")[1] for fix in fixes if "--rescue" in fix), None)

    def test_what_is_offered_works(self):
        for option, *job in (
            ("--rescue", FULL_CACHE, HANDLE),
            ("--rescue", PINNED_CACHE, HANDLE),
            ("--rescue", FULL_RMM, HANDLE),
            ("--rescue=3GiB", PINNED_CACHE, "print(Kernel(b'deep', 16384).launch() == 0)"),
            ("--rescue=3GiB", PINNED_CACHE, "print(bool(make('cuMemAlloc_v2', 1536 * MIB)))"),
        ):
            with self.subTest(job):
                self.assertEqual(self.offer(*job), option)
                self.assertEqual(self.run_job(*job, option=option)[0], ["True"])

    def test_it_is_not_offered_where_it_would_not_work(self):
        self.env["STANDIN_CAPACITY"] = str(15 * GIB + 324 * MIB)
        job = ("torch = Torch(); torch.init(); torch.empty(15 * 1024 * MIB)", HANDLE)
        self.assertIsNone(self.offer(*job))
        self.assertEqual(self.run_job(*job)[0], ["False"])


if __name__ == "__main__":
    main()
