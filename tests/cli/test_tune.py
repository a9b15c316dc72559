import csv
import json
import lzma
import os
import pty
import resource
import shutil
import subprocess

from histories import SNAPSHOTS, SnapshotCase, frames, freed, fresh
from joined_trace import make_joined_trace
from recorded import StandinCase
from support import DATA, GIB, GPUMEM, MIB, Case, main

EXPANDABLE = "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
# Each block is a little larger than the last, so a caching pool never reuses one.
GROWING = "[torch.free(torch.empty(n * 100 * MIB), False) for n in range(1, 9)]"


class TuneCase(Case):
    def tune(self, *arguments, device="sim", **options):
        return json.loads(self.gpumem("tune", "--format=json", f"--device={device}", *arguments, **options).stdout)

    def unpack(self, name):
        (self.folder / "trace.db").write_bytes(lzma.decompress((DATA / "traces" / f"{name}.db.xz").read_bytes()))

    def replay_of(self, candidate, *arguments):
        limit = [f"--pool-limit={candidate['pool_limit_bytes']}"] if candidate["pool_limit_bytes"] else []
        choice = [f"--strategy={candidate['strategy']}", f"--config={candidate['config']}", *limit]
        return self.replay(*choice, *arguments, status=None)

    def reasons(self, advice, strategy):
        return {candidate["reason"] for candidate in advice["set_aside"] if candidate["strategy"] == strategy}

    def add_fact(self, kind, name, value):
        self.query("INSERT INTO facts (process, kind, name, value) VALUES (1, ?, ?, ?)", kind, name, value)


class Snapshots(TuneCase, SnapshotCase):
    def test_the_first_choice_is_no_worse_than_any_real_run(self):
        with (SNAPSHOTS / "truth.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["workload"] == "gpt2_varlen"]
        truth = {row["config"]: int(row["peak_reserved_bytes"]) for row in rows}
        self.import_named("gpt2_varlen.native")
        advice = self.tune()
        best, peaks = advice["candidates"][0], {c["config"]: c["peak_reserved_bytes"] for c in advice["candidates"]}
        self.assertEqual((advice["verdict"], advice["apply"]), ("change", EXPANDABLE))
        self.assertLessEqual(best["peak_reserved_bytes"], min(truth.values()))
        for config in ("roundup_power2_divisions:4", "max_split_size_mb:128"):
            self.assertEqual(peaks[config], truth[config])
        ranked = [candidate["peak_reserved_bytes"] for candidate in advice["candidates"]]
        self.assertEqual(ranked, sorted(ranked))
        self.assertEqual(advice["floor_bytes"], int(rows[1]["peak_requested_bytes"]))
        # These have lower peaks, and a PyTorch user could not trust them or use them.
        self.assertEqual(
            [self.reasons(advice, strategy) for strategy in ("direct", "rmm-arena", "bfc")],
            [{"no-pool"}, {"framework"}, {"framework"}],
        )
        smallest = advice["smallest_gpu_bytes"]
        self.assertEqual((advice["lower_bound"], advice["includes_outside"]), (False, False))
        self.assertEqual(
            [self.replay_of(best, f"--capacity={size}")["outcome"] for size in (smallest, smallest - 2 * MIB)],
            ["ok", "oom"],
        )

    def test_a_failure_gives_a_lower_bound_and_a_margin(self):
        self.import_named("gpt2_capped.native")
        advice = self.tune()
        best, limit = advice["candidates"][0], self.replay(status=1)["pool_limit_bytes"]
        self.assertEqual((advice["lower_bound"], advice["margin_of"]), (True, "pool-limit"))
        self.assertIn("gets past the failure", advice["summary"])
        needed = limit - advice["margin_bytes"]
        self.assertEqual(
            [self.replay_of(best, f"--pool-limit={size}")["outcome"] for size in (needed, needed - 2 * MIB)],
            ["ok", "oom"],
        )
        (recorded,) = (candidate for candidate in advice["candidates"] if candidate["recorded"])
        self.assertEqual((recorded["outcome"], recorded["retries"]), ("oom", 1))

    def test_a_limit_that_the_trace_does_not_show_favours_no_setting(self):
        capped, free = (self.tune(SNAPSHOTS / f"gpt2_{name}.expandable.pickle.xz") for name in ("capped", "varlen"))
        self.assertEqual(*(advice["candidates"][0]["peak_reserved_bytes"] for advice in (capped, free)))
        self.assertIn("5.05 GiB under a limit that the trace does not show", capped["warnings"][0])

    def test_the_text_is_one_screen_with_the_verdict_first(self):
        lines = self.gpumem("tune", "--device=sim", SNAPSHOTS / "side_stream.native.pickle.xz").stdout.splitlines()
        self.assertIn("lowers the peak from 2.58 GiB", lines[0])
        self.assertEqual(lines[2].strip(), EXPANDABLE)
        self.assertLessEqual(len(lines), 26)

    def test_the_model_leads_only_by_more_than_its_error(self):
        self.import_history(fresh(0, 1000) + freed(0, 1000) + fresh(1000, 100, stream=64))
        advice = self.tune()
        self.assertEqual((advice["verdict"], self.reasons(advice, "async")), ("keep", {"model-error"}))
        self.import_history(fresh(0, 1000) + freed(0, 1000) + fresh(1000, 1000, stream=64))
        advice = self.tune()
        self.assertEqual(advice["apply"], "export PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync")
        self.assertIn("only modelled", advice["warnings"][-2])

    def test_the_model_fits_only_by_more_than_its_error(self):
        self.import_history([entry for n in range(48) for entry in fresh(2 * n, 2, stream=64 + n)])
        advice = self.tune("--capacity=100MiB", status=1)
        self.assertEqual(self.reasons(advice, "async"), {"model-error"})
        self.assertIn("no setting is sure to help", advice["summary"])
        self.assertIn("backend:cudaMallocAsync", self.gpumem("tune", "--capacity=100MiB", status=1).stdout)
        self.assertEqual(self.tune("--capacity=120MiB")["candidates"][0]["strategy"], "async")

    def test_a_small_gain_is_not_worth_a_change(self):
        self.import_history(fresh(0, 20) + freed(0, 20) + fresh(20, 4000))
        advice = self.tune()
        self.assertEqual((advice["verdict"], advice["apply"]), ("keep", None))
        self.assertIn("small-gain", self.reasons(advice, "expandable"))

    def test_no_setting_helps(self):
        history = fresh(0, 100, frames=frames(("a.py", 1))) + fresh(100, 600, frames=frames(("b.py", 2)))
        self.import_history(history + fresh(700, 300, frames=frames(("c.py", 3))))
        advice = self.tune("--capacity=500MiB", status=1)
        self.assertEqual(
            [advice[key] for key in ("verdict", "smallest_gpu_bytes", "margin_bytes", "shrink_bytes")],
            ["no-help", 1000 * MIB, -500 * MIB, 500 * MIB],
        )
        self.assertEqual(
            [(line["location"], line["bytes"] // MIB) for line in advice["lines_to_shrink"]],
            [("b.py:2", 600), ("c.py:3", 300), ("a.py:1", 100)],
        )

    def test_an_rmm_log(self):
        rows = [("allocate", 1, 100), ("allocate", 2, 10), ("free", 1, 100), ("allocate", 3, 200)]
        log = "".join(f"1,10:00:00.000000,{action},{at << 32:#x},{mib * MIB},0\n" for action, at, mib in rows)
        (self.folder / "log.csv").write_text("Thread,Time,Action,Pointer,Size,Stream\n" + log)
        advice = self.tune("log.csv")
        (pool,) = (candidate for candidate in advice["candidates"] if candidate["strategy"] == "rmm-pool")
        mib = pool["peak_reserved_bytes"] // MIB
        self.assertTrue(310 <= mib <= 325, mib)
        self.assertIn(f"rmm.reinitialize(pool_allocator=True, initial_pool_size={mib} * 2**20)", pool["apply"])
        self.assertEqual(self.replay_of(pool, "log.csv")["driver_allocations"], 1)
        self.assertEqual(self.reasons(advice, "expandable"), {"framework"})
        self.assertIn("needs a pool of", self.tune("log.csv", "--capacity=200MiB", status=1)["summary"])

    def test_progress_shows_only_on_a_terminal(self):
        self.import_history(fresh(0, 20))
        self.assertEqual(self.gpumem("tune", "--device=sim").stderr, "")
        ours, theirs = pty.openpty()
        with open(ours, "rb", buffering=0) as terminal:
            command = [GPUMEM, "tune", "--device=sim"]
            subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
            self.assertIn(b"trying settings", terminal.read(4096))
            os.close(theirs)

    def test_bad_usage(self):
        self.import_history(fresh(0, 20))
        self.assert_refused("tune", "--capacity=0", says="above 0")
        self.assert_refused("tune", "--rank=3", says="no such rank")
        self.assert_refused("tune", "missing.db", says="missing.db")
        self.query("UPDATE pools SET name = 'jax', opaque = 1")
        self.assert_refused("tune", says="--jax-requests")


class RealTraces(TuneCase):
    def test_a_request_sized_from_free_memory(self):
        self.unpack("solver_starved")
        advice = self.tune(status=1)
        self.assertEqual(advice["sized_from_free"]["line"], 33)
        self.assertIn("free_all_blocks()", advice["release_call"])
        # It left 48 MiB, and a cuSOLVER handle takes 96.
        self.assertTrue(48 * MIB <= advice["sized_from_free"]["shrink_bytes"] <= 128 * MIB)
        self.assertIn("fix: shrink that request by", self.gpumem("tune", status=1).stdout)

    def test_the_request_that_fails_is_a_line_to_shrink(self):
        self.unpack("out_of_capacity")
        advice = self.tune(status=1)
        self.assertEqual([line["line"] for line in advice["lines_to_shrink"]], [6, 7])
        self.assertEqual((advice["floor_bytes"], advice["sized_from_free"]), (1_200_000_000, None))

    def test_a_failure_that_the_simulation_misses_is_not_called_a_fit(self):
        self.unpack("fragmentation")
        self.query("DELETE FROM events WHERE type = 'limit'")
        advice = self.tune()
        self.assertEqual([c["outcome"] for c in advice["candidates"] if c["recorded"]], ["oom"])
        self.assertIn("proves little", advice["warnings"][-1])

    def test_a_pluggable_allocator_that_cannot_answer(self):
        self.unpack("allocator_unsupported")
        self.assertIn("remove the call of torch.cuda.memory.change_current_allocator", self.tune()["apply"])
        # The same where RMM's pool serves the requests, and the query names another.
        columns = ", ".join(column[1] for column in self.query("PRAGMA table_info(pools)")[1:])
        self.query(f"INSERT INTO pools ({columns}) SELECT {columns} FROM pools")
        self.query("UPDATE pools SET name = 'rmm', strategy = 'rmm-pool' WHERE id = 1")
        self.query("UPDATE sites SET kind = 'request' WHERE pool = 1 AND kind = 'plain'")
        self.query("UPDATE sites SET pool = 2 WHERE id IN (SELECT site FROM events WHERE type = 'query')")
        self.assertEqual(self.tune()["candidates"][0]["strategy"], "caching")

    def test_a_fault_is_not_the_settings_doing(self):
        self.unpack("access_stale_graph")
        advice = self.tune()
        self.assertTrue(advice["lower_bound"])
        self.assertIn("CUDA_ERROR_ILLEGAL_ADDRESS, which no setting mends", advice["warnings"][-1])


class Recordings(TuneCase, StandinCase):
    def record_growing(self, **options):
        self.record_source("torch = Torch(); torch.init()\n" + GROWING, **options)

    def test_the_winner_is_checked_on_an_idle_gpu(self):
        self.record_growing()
        advice = self.tune(device="auto")
        self.assertEqual(
            advice["gpu_check"], {"gpu_name": "Stand-in GPU", "outcome": "ok", "peak_reserved_bytes": 800 * MIB}
        )
        self.assertEqual((advice["smallest_gpu_bytes"], advice["warnings"]), (1100 * MIB, []))
        busy = self.tune(device="auto", env={"STANDIN_OTHERS": str(2 * GIB)})
        self.assertEqual((busy["gpu_check"], busy["why_simulated"]), (None, "no GPU is idle"))
        self.gpumem("tune", "--device=cuda", env={"STANDIN_GPUS": "0"}, status=3)

    def test_the_smallest_gpu_leaves_out_other_processes(self):
        self.record_growing(env={"STANDIN_OTHERS": str(5 * GIB)})
        advice = self.tune()
        self.assertEqual((advice["smallest_gpu_bytes"], advice["other_processes_bytes"]), (1100 * MIB, 5 * GIB))
        crowded = {"STANDIN_OTHERS": str(15 * GIB)}
        self.record_source("torch = Torch(); torch.init(); torch.empty(2**30)", env=crowded)
        self.assertIn("a GPU of its own", self.gpumem("tune", status=1).stdout)

    def test_conflicts(self):
        self.record_growing(env={"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "1"})
        advice = self.tune()
        self.assertIn("conflict", self.reasons(advice, "expandable"))
        self.assertEqual(advice["candidates"][0]["strategy"], "caching")
        self.assertIn("NCCL's allocator hook", advice["warnings"][0])
        self.record_growing(env={"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "0"})
        self.add_fact("package", "vllm", "0.11.0")
        advice = self.tune()
        self.assertEqual(advice["apply"], EXPANDABLE)
        self.assertEqual(
            advice["warnings"],
            ["expandable segments conflict with vLLM's sleep mode: see that enable_sleep_mode is off"],
        )
        self.query("UPDATE processes SET command = 'vllm serve --enable-sleep-mode'")
        self.assertIn("conflict", self.reasons(self.tune(), "expandable"))

    def test_the_line_suits_the_users_pytorch_and_is_safe_to_paste(self):
        self.record_growing()
        self.assertIn("version", self.reasons(self.tune(), "expandable"))
        self.add_fact("package", "torch", "2.11.0+cu130")
        self.add_fact("environment", "PYTORCH_ALLOC_CONF", "any")
        settings = "max_split_size_mb:900, pinned_num_register_threads:8,pinned_x:$(reboot)"
        self.query("UPDATE pools SET settings = ?", settings)
        advice = self.tune()
        self.assertNotIn("version", self.reasons(advice, "expandable"))
        self.assertEqual(
            advice["apply"], "export PYTORCH_ALLOC_CONF=expandable_segments:True,pinned_num_register_threads:8"
        )

    def test_a_cap_leaves_room_for_a_library(self):
        self.record_source("""
            import cupy
            start(); [cupy.release(cupy.empty(n * 2**30)) for n in range(1, 6)]
            alloc(free_bytes() - 24 * MIB); handle("cublasCreate_v2")
        """)
        advice = self.tune()
        (capped,) = (candidate for candidate in advice["candidates"] if candidate["pool_limit_bytes"])
        self.assertEqual(capped["apply"], f"export CUPY_GPU_MEMORY_LIMIT={capped['pool_limit_bytes']}")
        self.assertEqual((capped["outcome"], self.replay_of(capped)["recorded_failures_passed"]), ("ok", 1))

    def test_another_pool_is_the_one_to_shrink(self):
        self.record_source(
            """
            import cupy
            torch = Torch(); torch.init(); torch.empty(MIB); cupy.release(cupy.empty(12 * 2**30))
            torch.empty(6 * 2**30)
        """,
            status=None,
        )
        advice = self.tune("--pool=pytorch", status=1)
        self.assertEqual(advice["pool_to_shrink"], "cupy")
        self.assertIn("no setting of this pool can help", advice["summary"])

    def test_a_pool_that_starves_another_is_the_one_to_tune(self):
        self.record_source("""
            import rmm.pylibrmm.memory_resource as rmm; start(); rmm.make(12 * 2**30); rmm.take(2**30)
            torch = Torch(); torch.init(); torch.empty(5 * 2**30)
        """)
        advice = self.tune()
        self.assertEqual((advice["framework"], advice["lower_bound"], advice["warnings"]), ("rmm", True, []))
        self.assertEqual(self.replay_of(advice["candidates"][0], "--pool=rmm")["recorded_failures_passed"], 1)
        self.assertEqual(self.tune("--pool=pytorch", status=1)["pool_to_shrink"], "rmm")

    def test_the_smallest_gpu_holds_as_a_capacity_whoever_else_was_there(self):
        self.record_growing(env={"STANDIN_OTHERS": str(5 * GIB)})
        advice = self.tune()
        capacity = f"--capacity={advice['smallest_gpu_bytes']}"
        self.assertEqual(self.replay_of(advice["candidates"][0], capacity)["outcome"], "ok")
        self.assertEqual(self.tune(capacity)["candidates"][0]["outcome"], "ok")
        self.assertIn("without the 5 GiB", self.gpumem("replay", "--device=sim", "--capacity=8GiB").stdout)

    def test_a_managed_pool_stays_managed(self):
        source = "import rmm.pylibrmm.memory_resource as rmm; start(); rmm.make(64 * MIB); rmm.take(65 * MIB)"
        self.record_source(source, env={"RMM_MANAGED": "1"})
        advice = self.tune()
        self.assertIn("managed_memory=True", advice["apply"])
        self.assertEqual(self.reasons(advice, "async"), {"managed"})
        self.assertIn("managed_memory=True", self.finding("out-of-capacity", "error")["fixes"][0])

    def test_jax(self):
        self.record_growing()
        self.query("UPDATE pools SET name = 'jax', strategy = 'bfc'")
        advice = self.tune()
        settings = dict(word.split("=") for word in advice["apply"].split()[1:])
        best = {"strategy": "bfc", "pool_limit_bytes": None}
        best["config"] = f"mem_fraction:{settings['XLA_PYTHON_CLIENT_MEM_FRACTION']}"
        self.assertEqual(settings["XLA_PYTHON_CLIENT_PREALLOCATE"], "true")
        self.assertEqual(self.replay_of(best)["outcome"], "ok")
        self.assertLess(self.replay_of(best)["peak_reserved_bytes"], 920 * MIB)
        self.query("UPDATE run SET exit_status = 137")
        self.assertEqual(self.reasons(self.tune(), "bfc"), {"fixed-size"})

    def record_ranks(self, *sources):
        commands = [
            f"RANK={rank} " + " ".join(f"'{word}'" for word in self.program(source, name=f"rank{rank}.py"))
            for rank, source in enumerate("torch = Torch(); torch.init()\n" + source for source in sources)
        ]
        self.record("sh", "-c", "; ".join(commands))

    def test_every_rank_has_a_say(self):
        # Whole pages of 20 MiB cost the second rank more than its one segment does.
        self.record_ranks(GROWING, "torch.empty(1002 * MIB)")
        advice = self.tune()
        self.assertEqual((advice["rank"], advice["apply"]), (0, EXPANDABLE))
        self.assertEqual([(r["rank"], r["peak_reserved_bytes"]) for r in advice["other_ranks"]], [(1, 1020 * MIB)])
        self.assertEqual(advice["smallest_gpu_bytes"], 1320 * MIB)
        advice = self.tune("--rank=0", "--capacity=1310MiB")
        self.assertIn("other-rank", self.reasons(advice, "expandable"))
        self.assertEqual((advice["other_ranks"][0]["outcome"], advice["warnings"]), ("ok", []))
        advice = self.tune("--rank=0", "--capacity=1200MiB")
        self.assertIn("no setting fits every rank: see gpumem tune trace.db --rank=1 --gpu=0", advice["warnings"])

    def test_ranks_with_a_trace_each(self):
        sources = [GROWING, "torch.empty(1002 * MIB)", "torch.empty(MIB); torch.empty(17 * 2**30)"]
        for rank, source in enumerate(sources):
            job = self.program("torch = Torch(); torch.init()\n" + source)
            self.gpumem("record", "-o", "%r.db", "--", *job, env={"RANK": str(rank)})
        advice = self.tune("1.db", "0.db")
        self.assertEqual(
            (advice["trace"], advice["apply"], advice["smallest_gpu_bytes"]), ("0.db", EXPANDABLE, 1320 * MIB)
        )
        self.assertEqual(
            [(r["trace"], r["peak_reserved_bytes"]) for r in advice["other_ranks"]], [("1.db", 1020 * MIB)]
        )
        self.assertEqual(self.tune("0.db", "1.db", "--rank=1")["trace"], "1.db")
        self.assertEqual(self.tune("0.db", "1.db", "2.db", status=1)["rank"], 2)
        self.assert_refused("tune", "0.db", "1.db", "--rank=2", says="none of the 2 traces")
        self.assert_refused("tune", "0.db", "missing.db", says="missing.db")


class LongTraces(TuneCase, SnapshotCase):
    REQUESTS = 201_000

    def setUp(self):
        """Blocks that grow, which only expandable segments reuse; many small requests; and a last large one."""
        super().setUp()
        self.import_history([each for n in range(1, 9) for each in fresh(n * 1024, n * 100) + freed(n * 1024, n * 100)])
        shutil.copy(self.folder / "trace.db", self.folder / "short.db")
        self.query(
            "WITH RECURSIVE turns(n) AS (SELECT 9 UNION ALL SELECT n + 1 FROM turns WHERE n < ?1) "
            "INSERT INTO allocations (event, site, time_us, address, size, freed_after, lifetime_us, completed_after) "
            "SELECT 100 + 3 * n, (SELECT min(site) FROM allocations), n, 1, iif(n < ?1, 512, ?2), 1, 0, 1 FROM turns",
            self.REQUESTS,
            900 * MIB,
        )
        self.query("UPDATE run SET last_event = 200 + 3 * ?", self.REQUESTS)
        self.query("UPDATE pools SET requests = ?, peak_reserved_bytes = ?", self.REQUESTS, 4502 * MIB)

    def test_only_those_that_can_lead_are_simulated_to_the_end(self):
        advice = self.tune()
        self.assertEqual((advice["apply"], advice["candidates"][0]["peak_reserved_bytes"]), (EXPANDABLE, 902 * MIB))
        self.assertEqual({each["requests"] for each in advice["candidates"]}, {self.REQUESTS})
        self.assertEqual(self.reasons(advice, "caching"), {"behind", "version"})
        behind = {
            (each["requests"], each["stopped_early"]) for each in advice["set_aside"] if each["reason"] == "behind"
        }
        # Rounding puts an expandable pool behind only at the last request.
        self.assertEqual(behind, {(50_000, True), (self.REQUESTS, True)})
        self.assertTrue(902 * MIB <= advice["smallest_gpu_bytes"] + 2 * MIB <= 910 * MIB)

    def test_all_go_to_the_end_where_the_leader_fails_another_rank(self):
        self.query("UPDATE allocations SET size = ? WHERE size = ?", 9 * GIB, 800 * MIB, trace="short.db")
        advice = self.tune("trace.db", "short.db", "--capacity=8GiB", status=None)
        self.assertEqual((advice["trace"], advice["other_ranks"][0]["outcome"]), ("trace.db", "oom"))
        self.assertFalse(any(each["stopped_early"] for each in advice["set_aside"]))


class ManyTraces(TuneCase, SnapshotCase):
    def test_more_traces_than_open_files(self):
        self.import_history(fresh(0, 100))
        names = [f"{rank}.db" for rank in range(40)]
        for name in names:
            shutil.copy(self.folder / "trace.db", self.folder / name)
        advice = self.tune(*names, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20)))
        self.assertEqual([rank["peak_reserved_bytes"] for rank in advice["other_ranks"]], [100 * MIB] * 39)


class ManyGpus(TuneCase):
    def test_each_gpu_of_a_trace_fares_as_it_does_alone(self):
        def no_room_for_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.unpack("gpt2_capped")
        alone = self.tune()
        best = alone["candidates"][0]
        for interleaved, options in ((True, {}), (False, {}), (True, {"preexec_fn": no_room_for_files})):
            with self.subTest(interleaved=interleaved, **options):
                make_joined_trace(self.folder / "trace.db", self.folder / "joined.db", 6, interleaved)
                joined = self.tune("joined.db", "--rank=4", **options)
                self.assertEqual(joined["candidates"], alone["candidates"])
                self.assertEqual(
                    [(r["rank"], r["peak_reserved_bytes"], r["smallest_gpu_bytes"]) for r in joined["other_ranks"]],
                    [(rank, best["peak_reserved_bytes"], best["smallest_gpu_bytes"]) for rank in (0, 1, 2, 3, 5)],
                )


if __name__ == "__main__":
    main()
