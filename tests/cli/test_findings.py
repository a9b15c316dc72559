"""Each finding and its absence, on the stand-in driver and on imports. test_real_traces.py has the real ones."""

import shlex

from histories import SnapshotCase, frames, freed, fresh, oom
from recorded import StandinCase
from support import BUILD, GIB, MIB, ROOT, line_of, main

FILLED = "torch = Torch(); torch.init(); torch.free(torch.empty(free_bytes() - 24 * MIB), False)\n"
RMM = "import rmm.pylibrmm.memory_resource as rmm; start()"
TORCH = "torch = Torch(); torch.init()"


class Starving(StandinCase):
    def test_an_idle_pool_starves_a_handle(self):
        self.record_source(FILLED + "handle('cusolverDnCreate')")
        finding = self.finding(
            "starved-outside-pool",
            "error",
            "CUSOLVER_STATUS_INTERNAL_ERROR",
            "cusolverDnCreate needed 64 MiB",
            "job.py:2",
        )
        self.assertIn("cuMemAlloc gave CUDA_ERROR_OUT_OF_MEMORY with 22 MiB free", finding["evidence"][0])
        self.assertIn("torch.cuda.empty_cache()", finding["fixes"][0])
        self.assertEqual(finding["replays"], ["gpumem replay trace.db --retry-outside"])
        for device in ("sim", "cuda"):
            failure = self.replay(device=device, status=1)["failure"]
            self.assertEqual(
                [failure[key] for key in ("call", "status_name", "real_call")],
                ["cusolverDnCreate", "CUSOLVER_STATUS_INTERNAL_ERROR", device == "cuda"],
            )
            self.assertEqual(self.replay("--retry-outside", device=device)["recorded_failures_passed"], 1)

    def test_headroom_is_offered_where_it_works(self):
        self.record_source("""
            torch = Torch(); torch.init(); handle("cublasCreate_v2")
            torch.free(torch.empty(7 * 2**30), False); torch.empty(free_bytes() - 24 * MIB)
            handle("cublasCreate_v2")
        """)
        finding = self.finding("starved-outside-pool", "error", "CUBLAS_STATUS_ALLOC_FAILED")
        self.assertIn("gpumem replay trace.db --headroom=160MiB", finding["replays"])
        self.assertIn("set_per_process_memory_fraction(0.967", " ".join(finding["fixes"]))
        for command in finding["replays"]:
            self.assertIn("made for real: 2", self.gpumem(*shlex.split(command)[1:], "--device=cuda").stdout)

    def test_a_line_that_pins_the_idle_segment_is_retried_whole(self):
        self.record_source("""
            import cupy
            start(); big = cupy.empty(free_bytes() - 24 * MIB); cupy.release(big)
            cupy.split_off(512, big); handle("cusolverDnCreate")
        """)
        self.assertIn("free_all_blocks()", self.finding("starved-outside-pool", "error")["fixes"][0])
        self.assertIn("must come before the line", self.gpumem("replay", "--retry-outside", "--device=cuda").stdout)

    def test_a_task_of_a_thread_pool_fails_while_others_go_on(self):
        source = """
            import cupy
            from concurrent.futures import ThreadPoolExecutor
            start(); cupy.release(cupy.empty(free_bytes() - 24 * MIB))
            def work(task):
                assert task or handle("cublasCreate_v2")
                cupy.release(cupy.empty(512))
            with ThreadPoolExecutor(2, initializer=start) as threads:
                tasks = [threads.submit(work, 0)]; tasks[0].exception()
                tasks += [threads.submit(work, task) for task in range(1, 40)]
        """.rstrip()
        self.record_source(source)
        self.assertNotIn("error", dict(self.findings()).values())
        self.record_source(source + "\n            tasks[0].result()", status=1)
        self.finding("starved-outside-pool", "error", "CUBLAS_STATUS_ALLOC_FAILED", "job.py:5")

    def test_lazy_loading_names_no_size(self):
        self.record_source(FILLED + "handle('cusolverDnSetStream')")
        finding = self.finding("starved-outside-pool", "error", "CUSOLVER_STATUS_INTERNAL_ERROR", "cusolverDnSetStream")
        self.assertIn("cuLaunchKernel", finding["evidence"][0])
        self.assertEqual(self.replay(device="cuda", status=1)["assumed_need_bytes"], 88 * MIB)

    def test_a_librarys_own_thread(self):
        self.record_source(FILLED + "handle('ncclCommInitRank')")
        self.finding(
            "starved-outside-pool", "error", "ncclUnhandledCudaError", "ncclCommInitRank needed 100 MiB", "job.py:2"
        )

    def test_one_block_however_the_library_is_linked(self):
        source = ROOT / "tests" / "programs" / "starves.c"
        for way, audit in (("lazy", "1"), ("now", "1"), ("now", "0"), ("no_plt", "1"), ("static", "1")):
            with self.subTest(way, audit=audit):
                self.record(BUILD / "tests" / f"starves_{way}", env={"GPUMEM_AUDIT": audit}, status=3)
                status = (
                    "CUBLAS_STATUS_ALLOC_FAILED"
                    if way in ("lazy", "now") and audit == "1"
                    else "CUDA_ERROR_OUT_OF_MEMORY"
                )
                finding = self.finding(
                    "starved-outside-pool",
                    "error",
                    status,
                    "cublasCreate",
                    f"starves.c:{line_of(source, '// the handle')}",
                )
                self.assertIn(
                    f"starves.c:{line_of(source, '// the cache')} at least 160 MiB smaller", finding["fixes"][0]
                )
                self.finding("unfreed", "note", "1 allocation")

    def test_a_cache_that_is_smaller_than_the_weights(self):
        self.record_source("start(); alloc(11 * 2**30)\nalloc(free_bytes() - 24 * MIB)\nhandle('cublasCreate_v2')")
        self.assertIn("job.py:2 at least 160 MiB smaller", self.finding("starved-outside-pool", "error")["fixes"][0])

    def test_a_retry_or_a_fallback_is_no_error_but_going_on_is(self):
        for source in (
            "handle('cublasSgemm_v2')",
            "while not handle('cublasCreate_v2'): torch.empty_cache()",
            "kernel = Kernel(b'k', 1500)\nwhile kernel.launch(): torch.empty_cache()",
        ):
            self.record_source(FILLED + source)
            self.assertEqual((self.findings(), self.replay()["outcome"]), ([], "ok"))
        self.record_source(FILLED + "handle('cublasCreate_v2')\ntorch.empty_cache()\nhandle('cublasCreate_v2')")
        self.assertEqual(self.findings(), [("starved-outside-pool", "error")])

    def test_a_neighbour_that_fills_the_gpu_is_the_cause(self):
        source = (
            "torch = Torch(); torch.init()\ntorch.empty(2**30)\ntorch.empty(2**30)\ntorch.empty(free_bytes() // 2)\n"
            "torch.empty(free_bytes() - 24 * MIB)\nhandle('cublasCreate_v2')"
        )
        self.record_source(source, env={"STANDIN_OTHERS": str(12 * GIB)})
        self.finding("other-process", "error", "12 GiB", "cublasCreate", "job.py:6")
        self.assertEqual(len(self.findings()), 1)

    def test_no_room_for_a_context(self):
        self.record_source("start()", env={"STANDIN_OTHERS": str(16 * GIB - MIB)})
        finding = self.finding("other-process", "error", "other processes fill GPU 0", "cuDevicePrimaryCtxRetain")
        self.assertIn("nvidia-smi", finding["fixes"][0])
        self.assertEqual(len(self.findings()), 1)


class SeveralPools(StandinCase):
    """Every command that a finding offers is run, and must get past the failure."""

    def fixes(self, kind, *says):
        finding = self.finding(kind, "error", *says)
        for command in finding["replays"]:
            self.assertEqual(self.replay(*shlex.split(command)[2:])["recorded_failures_passed"], 1, command)
        return finding["fixes"], finding["replays"]

    def record_jax(self, source, *options, fraction=0.75):
        start = f"from jax._src.xla_bridge import backend; jax = backend(memory_fraction={fraction})\n"
        self.gpumem("record", *options, *self.program(start + source))

    def fraction_in(self, fix):
        return float(fix.split("XLA_PYTHON_CLIENT_MEM_FRACTION=")[1])

    def test_rmm_starves_pytorch(self):
        self.record_source(f"{RMM}; rmm.make(12 * 2**30); rmm.take(2**30)\n{TORCH}; torch.empty(5 * 2**30)")
        fixes, (replay,) = self.fixes("starved-outside-pool", "outside RMM's pool", "to PyTorch's pool needed 5 GiB")
        self.assertIn("initial_pool_size=", fixes[0])
        self.assertIn("--pool=rmm", replay)

    def test_pytorch_starves_rmm(self):
        cache = f"{TORCH}; torch.free(torch.empty(10 * 2**30), False)\n"
        self.record_source(cache + f"{RMM}; rmm.make(8 * 2**30)", status=None)
        self.assertIn("torch.cuda.empty_cache()", self.fixes("starved-outside-pool", "job.py:2")[0][0])

    def test_jax_starves_pytorch(self):
        source = f"jax.take(2**30); {TORCH}; torch.empty(5 * 2**30)"
        for options in ([], ["--jax-requests"]):
            self.record_jax(source, *options)
            fixes, replays = self.fixes("starved-outside-pool", "outside JAX's pool", "job.py:2")
            self.assertEqual(len(replays), len(options))
            self.assertIn("PREALLOCATE=false", fixes[1])
            self.record_jax(source, fraction=self.fraction_in(fixes[0]))
            self.assertEqual(self.findings(), [])

    def test_a_request_does_not_size_a_pool_that_is_sized_once(self):
        self.record_source(
            f"{RMM}; rmm.make(free_bytes() - 48 * MIB); rmm.take(14 * 2**30)\nhandle('cusolverDnCreate')"
        )
        fixes, _ = self.fixes("starved-outside-pool", "cusolverDnCreate")
        self.assertIn("size RMM's pool at 15.", fixes[0])

    def test_a_pool_that_was_full_once_has_no_size_that_works(self):
        full = "size = free_bytes() - 48 * MIB; rmm.make(size); rmm.give(rmm.take(size - MIB), size - MIB)"
        self.record_source(f"{RMM}; {full}\nhandle('cusolverDnCreate')")
        self.assertIn("pool_allocator=False", self.fixes("starved-outside-pool", "cusolverDnCreate")[0][0])

    def test_a_request_larger_than_what_is_free_can_fit_a_larger_pool(self):
        source = "jax.take(9 * 2**30); jax.take(5 * 2**30)"
        for options in ([], ["--jax-requests"]):
            self.record_jax(source, *options)
            fixes, _ = self.fixes("out-of-capacity", "may not grow")
            self.record_jax(source, fraction=self.fraction_in(fixes[0]))
            self.assertEqual(self.findings(), [])
        self.record_jax("jax.take(9 * 2**30); jax.take(9 * 2**30)", "--jax-requests")
        self.assertNotIn("MEM_FRACTION", " ".join(self.fixes("out-of-capacity", "no allocator setting")[0]))

    def test_a_fragmented_pool_gets_a_size(self):
        self.record_source(f"""
            {RMM}; rmm.make(64 * MIB); a = rmm.take(30 * MIB); rmm.take(MIB); rmm.give(a, 30 * MIB)
            rmm.take(40 * MIB)
        """)
        self.assertIn("size RMM's pool at 208 MiB", self.fixes("fragmentation", "job.py:2")[0][0])


class Requests(SnapshotCase):
    def test_fragmentation_names_a_setting_that_works(self):
        self.import_named("gpt2_capped.native")
        (command,) = self.finding("fragmentation", "error", "expandable_segments:True gets past it")["replays"]
        self.assertEqual(self.replay(*shlex.split(command)[2:])["outcome"], "ok")

    def test_a_command_is_quoted_for_the_shell(self):
        self.import_named("gpt2_capped.native")
        name = "Ann's $run #1.db"
        (self.folder / "trace.db").rename(self.folder / name)
        (command,) = self.report(name)["findings"][0]["replays"]
        words = self.run_program("sh", "-c", "printf '%s\\n' " + command).stdout.splitlines()
        self.assertEqual(words[:3], ["gpumem", "replay", name])

    def test_the_same_failure_is_capacity_where_nothing_is_idle(self):
        pin = fresh(0, 200) + freed(0, 200) + fresh(0, 4, frames=frames(("job.py", 7)))[1:]
        self.import_history(pin + oom(198, free_mib=100))
        self.assertIn("196 MiB at job.py:7", self.finding("fragmentation", "error")["evidence"][1])
        self.import_history(fresh(0, 200) + oom(198, free_mib=100))
        self.assertEqual(self.findings(), [("out-of-capacity", "error")])

    def test_healthy_imports(self):
        for name in (
            "gpt2_varlen.native",
            "gpt2_capped.expandable",
            "llama_generate.native",
            "resnet_benchmark.native",
            "cuda_graphs.native",
            "side_stream.stacks",
        ):
            with self.subTest(name):
                self.import_named(name)
                report = self.report()
                self.assertEqual(
                    (self.findings(), report["peak_process_bytes"], report["unexplained_bytes"]), ([], None, None)
                )

    def test_a_leak_shows_with_no_stacks(self):
        self.import_history([e for step in range(30) for e in fresh(0, 20) + fresh(100 + 12 * step, 12) + freed(0, 20)])
        self.finding("leak", "warning", "the program keeps 12 MiB more with each of 30 steps")


class Loops(StandinCase):
    def loop(self, body, steps=40, before="pass", after="pass"):
        self.record_source(
            f"start(); kept = []; {before}\nfor step in range({steps}):\n    free(alloc(MIB))\n    {body}\n{after}"
        )
        return self.findings()

    def test_leaks(self):
        self.loop("kept.append(alloc(2 * MIB))", after="[free(address) for address in kept]")
        self.finding("leak", "warning", "job.py:4 keeps 2 MiB more with each of 40 steps")
        self.assertEqual(self.loop("step % 10 or alloc(2 * MIB)", steps=100), [("leak", "warning")])
        self.loop("kept.append(alloc(step * MIB + 1)); len(kept) > 1 and free(kept.pop(0))")
        self.assertIn("One tensor gets larger", self.finding("leak", "warning", "job.py:4 keeps 1 MiB")["evidence"][0])
        self.loop("handle('cublasCreate_v2')", steps=12)
        self.finding("leak", "warning", "cublasCreate at job.py:4", "cuBLAS handles")
        self.record_source("start()\nfor step in range(30): make('cuStreamCreate', 0)")
        self.finding("leak", "warning", "cuStreamCreate at job.py:2")

    def test_leaked_handles_do_not_fill_a_pool_that_has_a_limit(self):
        source = """
            import cupy; start(); cupy.Pool.limit = 500 * MIB
            for step in range(12):
                cupy.release(cupy.empty(MIB))
                handle('cublasCreate_v2')
            weights = cupy.empty(400 * MIB)
            assert cupy.empty(200 * MIB)
        """
        self.record_source(source, status=1)
        self.assertEqual(self.findings(), [("out-of-capacity", "error"), ("leak", "warning")])

    def test_what_is_no_leak(self):
        for body in (
            "step < 34 and alloc(2 * MIB)",
            "kept.append(alloc(2 * MIB)); len(kept) > 20 and free(kept.pop(0))",
            "free(alloc(step * MIB + 1))\n    free(alloc(step * 2 * MIB + 1))\n    kept.append(alloc(step * MIB + 1))"
            "; len(kept) > 1 and free(kept.pop(0))",
            "kept.append(alloc(2 * MIB)); step % 10 == 9 and [free(kept.pop()) for _ in range(10)]",
            "alloc(4)",
        ):
            self.assertEqual(self.loop(body), [], body)
        self.record_source("start(); cache = [alloc(2 * MIB) for layer in range(32)]\nalloc(512)")
        self.assertEqual(self.findings(), [])
        self.assertEqual(self.loop("pass", before="[alloc(2 * MIB) for _ in range(30)]"), [])
        self.finding("unfreed", "note", "60 MiB in 30 allocations was", "job.py:1")
        self.record_source("start(); alloc(MIB); os.kill(os.getpid(), 15)", status=None)
        self.assertEqual(self.report()["findings"], [])
        self.record_source("start(); alloc(MIB); os.killpg(0, 9)", status=None, start_new_session=True)
        self.assertEqual(self.report()["findings"], [])


class CalledAgain(StandinCase):
    """A function that collects its results, and is called in each epoch and then once more."""

    def verdicts(self, last, in_each="evaluate(8)", status=0):
        source = f"""
            import cupy; start()
            def predict(): return cupy.ndarray(cupy.ndarray(30 * MIB) and cupy.ndarray(40 * MIB) and 20 * MIB)
            def evaluate(batches, keep=True):
                outputs = []
                for batch in range(batches):
                    images = cupy.ndarray(10 * MIB)
                    outputs.append(predict())
                    keep or outputs.clear()
                return outputs
            for epoch in range(5):
                cupy.ndarray(50 * MIB)
                {in_each}
            {last}
        """
        self.record_source(source, status=status)
        return [finding for finding in self.findings() if finding[1] != "note"]

    def test_one_more_call_is_no_leak(self):
        for batches in (6, 10, 15):
            self.assertEqual(self.verdicts(f"evaluate({batches})"), [], batches)

    def test_it_is_one_where_it_keeps_far_more_than_the_others(self):
        self.assertEqual(self.verdicts("evaluate(100)"), [("leak", "warning")])
        self.assertEqual(self.verdicts("evaluate(10)", "evaluate(8, keep=False)"), [("leak", "warning")])

    def test_or_where_it_fills_the_gpu(self):
        self.assertEqual(self.verdicts("cupy.Pool.limit = 300 * MIB; evaluate(12)", status=1), [("leak", "error")])

    def test_what_the_other_calls_leave_behind_is_a_leak(self):
        self.verdicts("evaluate(10)", "globals()[str(epoch)] = evaluate(8)")
        self.finding("leak", "warning", "keeps 160 MiB more with each of 5 rounds")


class Others(StandinCase):
    def test_stray_context(self):
        self.record_source("start(0)\nstart(1); alloc(64 * MIB)", env={"STANDIN_GPUS": "2"})
        self.finding("stray-context", "warning", "300 MiB on GPU 0", "job.py:1")
        self.record_source("start(0); alloc(8 * MIB)\nstart(1); alloc(64 * MIB)", env={"STANDIN_GPUS": "2"})
        self.assertEqual(self.findings(), [])

    def test_settings_that_came_too_late(self):
        source = """
            torch = Torch(); torch.init(); os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "max_split_size_mb:64"
            torch.empty(MIB)
        """
        self.record_source(source)
        self.finding("setting-ignored", "warning", "max_split_size_mb:64", "job.py:2")
        self.record_source(source, env={"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb: 64"})
        self.assertEqual(self.findings(), [])

    def test_queries(self):
        self.record_source("torch = Torch(); torch.init(); torch.empty(MIB)\ntorch.cache_info()")
        self.assertEqual((self.findings(), self.replay()["outcome"]), ([], "ok"))
        self.assertEqual(self.replay("--strategy=cupy", status=1)["outcome"], "unsupported")
        self.record_source(
            "torch = Torch(); cuda.cuInit(0); torch.plug_in(); torch.init(); torch.empty(MIB)\ntorch.cache_info()"
        )
        self.finding("allocator-unsupported", "error", "cacheInfo", "job.py:2")


if __name__ == "__main__":
    main()
