"""A trimmed trace says what the whole one does."""

import json
import lzma
import os
import signal
import subprocess

from recorded import CHURN, StandinCase, wait_until
from support import BUILD, DATA, GPUMEM, main

SIZE = 256 * 1024
# A slow leak, a peak and a handle early on, churn in both layers, and a failure at the end.
JOB = """
    import cupy
    start(); kept = []; weights = cupy.empty(64 * MIB)
    for step in range(3000):
        batch = cupy.empty(8 * MIB)
        for temporary in [cupy.empty(size * MIB) for size in (1, 2, 3)]:
            cupy.release(temporary)
        cupy.release(batch)
        if step % 20 == 0:
            kept.append(cupy.empty(MIB // 2))
        if step % 4 == 0:
            cupy.get_default_memory_pool().free_all_blocks()
            call(cuda, "cuStreamDestroy_v2", make("cuStreamCreate", 0))
        if step == 700:
            handle("cublasCreate_v2"); cupy.release(cupy.empty(500 * MIB))
    cupy.empty(2**45)
    if os.environ.get("KILL"):
        os.killpg(0, 9)
"""
FIGURES = ["requests", "complete", "unexplained_bytes"]
FIGURES += [f"peak_{name}_bytes" for name in ("requested", "reserved", "process", "outside")]


class Trimming(StandinCase):
    def verdict(self, exact=True):
        report = self.report()
        replay = self.replay(status=None)
        # One note rests on a replay under other settings, and the other on how the program ended.
        notes = ("fragmentation", "note"), ("unfreed", "note")
        findings = [f for f in report["findings"] if (f["kind"], f["severity"]) not in notes]
        return (
            {key: report[key] for key in FIGURES},
            [
                (f["kind"], f["severity"], exact and f["kind"] != "leak" and (f["summary"], f["fixes"]))
                for f in findings
            ],
            self.owners(),
            {
                line["name"]: (line["allocations"], line["peak_bytes"], line["at_peak_bytes"])
                for line in report["ranks"][0]["lines"]
            },
            self.query("SELECT location, bytes, requests FROM peak_lines ORDER BY 1, 2"),
            [replay[key] for key in ("outcome", "peak_requested_bytes")],
            exact and replay["repeats_recording"] and (replay["peak_reserved_bytes"], replay["approximate"]),
        )

    def test_one_job_recorded_both_ways(self):
        self.record_source(JOB)
        whole, whole_size = self.verdict(), (self.folder / "trace.db").stat().st_size
        leak = self.finding("leak", "warning", "job.py:9")["bytes"]
        self.assertGreater(whole_size, 3 * SIZE)
        self.assertEqual((whole[5][0], self.report()["trimmed"]), ("oom", False))
        for env, status in ({}, 0), ({"KILL": "1"}, -signal.SIGKILL):
            command = ["record", f"--max-size={SIZE}", *self.program(JOB)]
            self.gpumem(*command, env=env, status=status, start_new_session=True)
            self.assertEqual(self.verdict(), whole)
            trimmed = self.finding("leak", "warning", "job.py:9 keeps 25", "steps", "reached 75 MiB")
            self.assertAlmostEqual(trimmed["bytes"], leak, delta=leak / 50)
            self.assertLessEqual((self.folder / "trace.db").stat().st_size, SIZE)
        self.assertTrue(self.report()["trimmed"])
        self.assertIn("trimmed to stay within 256 KiB", self.gpumem("report").stdout)
        self.assertTrue(self.replay("--strategy=caching", status=None)["approximate"])
        candidates = json.loads(self.gpumem("tune", "--format=json", status=None).stdout)["candidates"]
        self.assertEqual({c["approximate"] for c in candidates if c["strategy"] not in ("cupy", "direct")}, {True})
        self.assertIn("the trace is trimmed", self.gpumem("tune", status=None).stdout)

    def test_a_starved_call_in_thin_history_keeps_its_fix(self):
        self.record_source("""
            import cupy
            start(); weights = cupy.empty(MIB)
            big = cupy.empty(free_bytes() - 24 * MIB)
            bias = cupy.empty(MIB); cupy.release(big)
            cupy.split_off(512, big); handle("cusolverDnCreate")
            for step in range(5000):
                cupy.split_off(512, big + 512)
                cupy.release(big + 512)
        """)
        self.assertIn("free_all_blocks()", self.finding("starved-outside-pool", "warning")["fixes"][0])
        self.assert_survives_trimming(exact=True)

    def test_many_trims_keep_every_total(self):
        requests = 200000
        self.gpumem("record", f"--max-size={SIZE}", CHURN, 1, requests)
        self.assertLessEqual((self.folder / "trace.db").stat().st_size, SIZE)
        totals = """
            SELECT sum(count), sum(size) FROM (
                SELECT 1 AS count, size, kind FROM lifetimes UNION ALL SELECT count, bytes, kind FROM dropped)
            WHERE kind = 'request'
        """
        self.assertEqual(self.query(totals), [(requests, requests * (requests + 1) // 2)])
        self.assertEqual(self.query("PRAGMA integrity_check"), [("ok",)])

    def test_trimming_waits_for_a_reader(self):
        source = """
            start()
            for line in iter(input, "end"):
                [free(alloc(1)) for _ in range(10000)]; alloc(2**50)
        """
        recording = self.start_recording(f"--max-size={SIZE}", *self.program(source), stdin=subprocess.PIPE)

        def run_on(rounds):
            print(file=recording.stdin, flush=True)
            wait_until(lambda: self.query("SELECT count(*) FROM failures") == [(rounds,)])

        wait_until((self.folder / "trace.db").exists)
        run_on(1)
        # It stays in the middle of the trace until its pipe is read.
        with subprocess.Popen(
            [GPUMEM, "export", "--format=csv"],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pipesize=4096,
        ) as reader:
            reader.stdout.readline()
            cut = self.query("SELECT trimmed_event FROM run")
            run_on(2)
            run_on(3)
            self.assertEqual(self.query("SELECT trimmed_event FROM run"), cut)
            reader.communicate()
        recording.communicate("end\n")
        self.assertEqual((reader.returncode, self.report()["requests"]), (0, 30000))
        self.assertLessEqual((self.folder / "trace.db").stat().st_size, SIZE)

    def test_what_is_alive_is_never_dropped(self):
        done = self.gpumem("record", "--max-size=100K", *self.program("start(); [alloc(1) for _ in range(5000)]"))
        self.assertEqual(done.stderr.count("outgrows 100 KiB"), 1)
        self.assertEqual(self.query("SELECT count(*) FROM requests"), [(5000,)])
        self.assert_refused("record", "--max-size=lots", "echo", "ran", says="--max-size")

    def assert_survives_trimming(self, exact):
        whole = self.verdict(exact)
        ((events, size),) = self.query("SELECT last_event, ? FROM run", os.path.getsize(self.folder / "trace.db"))
        # The limit decides how many of the latest events stay whole.
        sizes = [min(events * 256 // share, size // parts) for share, parts in ((2, 2), (20, 4))]
        self.run_program(BUILD / "tests" / "trim", "trace.db", *sizes)
        self.assertGreater(self.query("SELECT trimmed_event FROM run")[0][0], events * 0.9)
        self.assertEqual(self.verdict(exact), whole)

    def test_real_jobs(self):
        for name in (
            *("access_stale_graph", "allocator_unsupported", "cuda_graphs", "every_library", "fragmentation"),
            *("gpt2_capped", "graph_leak", "leak", "stale_tensor", "starved_handle", "stream_cache"),
        ):
            with self.subTest(name):
                (self.folder / "trace.db").write_bytes(lzma.decompress((DATA / f"traces/{name}.db.xz").read_bytes()))
                self.assert_survives_trimming(exact=name in ("cuda_graphs", "gpt2_capped", "starved_handle"))

    def test_the_layout_of_real_pools_is_kept(self):
        for name in "gpt2_varlen.native", "gpt2_capped.expandable", "resnet_benchmark.expandable":
            with self.subTest(name):
                self.gpumem("import", DATA / f"snapshots/{name}.pickle.xz")
                self.assert_survives_trimming(exact=True)


if __name__ == "__main__":
    main()
