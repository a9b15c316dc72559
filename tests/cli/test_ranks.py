import contextlib
import json
import resource
import shutil
import sqlite3
import unittest

from recorded import StandinCase
from support import GPUMEM, MIB, main

TRAINS = """
start(); rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
weights = alloc(64 * MIB)
for step in range(30):
    activation = alloc(2 * MIB)
    if rank != int(os.environ.get("LEAKS", -1)):
        free(activation)
free(weights)
"""
HOUR_US = 3600 * 10**6


class Ranks(StandinCase):
    def assert_names_the_leaking_rank(self, *traces):
        text = self.gpumem("report", *traces).stdout
        self.assertRegex(text, r"job.py:4 keeps 2 MiB more.*\[leak\]\n  On rank 2\.")
        self.assertRegex(text, r"rank 2 .*GPU-.* outlier, leak\n")
        self.assertRegex(text, r"rank 2 is the outlier.*job.py:4 holds 58 MiB more")
        report = self.report(*traces)
        self.assertEqual(
            [(r["rank"], r["peak_requested_bytes"] // MIB) for r in report["ranks"]],
            [(0, 66), (1, 66), (2, 124), (3, 66)],
        )
        self.assertEqual((report["requests"], report["outlier"]["rank"], report["first_failure"]), (124, 2, None))
        self.assertIn("The rest is about rank 2", text)
        self.assertRegex(self.gpumem("report", *traces, "--rank=1").stdout, r"(?s)about rank 1.*, rank 1\n.* 66 MiB")
        uuid = report["ranks"][0]["gpu_uuid"]
        self.assertIn(f", {uuid[:12]}), rank 2\n", self.gpumem("report", *traces, f"--gpu={uuid[:10]}").stdout)
        self.assert_refused("report", *traces, "--rank=4", says="no such rank or GPU")
        self.assertIn("rank 2: job.py:4", self.gpumem("report", *traces, "--fail-on=leak", status=1).stdout)

    def test_ranks_can_come_through_pipes(self):
        for rank in "01":
            self.gpumem("record", "-o", "%r.db", "--", *self.program(TRAINS), env={"RANK": rank, "LEAKS": "0"})
        done = self.run_program("bash", "-c", '"$0" report <(cat 0.db) <(gzip < 1.db) --rank=0', GPUMEM)
        self.assertRegex(done.stdout, r"(?s)about rank 0.* 124 MiB")

    @unittest.skipUnless(shutil.which("mpirun"), "needs mpirun")
    def test_mpirun_gives_four_traces_and_one_report(self):
        allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "LEAKS": "2"}
        self.run_program(
            "mpirun", "--oversubscribe", "-n", 4, GPUMEM, "record", "--", *self.program(TRAINS), env=allowed
        )
        traces = sorted(self.folder.glob("*.db"), reverse=True)
        self.assertEqual(len(traces), 4)
        self.assert_names_the_leaking_rank(*traces)
        for verb in ("report", "replay", "tune"):
            self.assert_refused(verb, says=f"run: gpumem {verb} trace.*.db")

    def test_ranks_in_one_trace_are_each_held_to_their_own_baseline(self):
        launch = ["sh", "-c", 'for r in 3 1 0 2; do RANK=$r "$@" & done; wait', "sh", *self.program(TRAINS)]
        self.record(*launch, env={"LEAKS": "2"})
        self.assert_names_the_leaking_rank()
        self.gpumem("report", "--format=json", "-o", "old.json")
        saved = json.loads((self.folder / "old.json").read_text())
        self.assertEqual([rank.get("same_as") for rank in saved["ranks"]], [None, 0, None, 0])
        self.gpumem("report", "--baseline=old.json")
        # The highest peak stays as it was.
        self.record(*launch, env={"LEAKS": "3"})
        text = self.gpumem("report", "--baseline=old.json", status=1).stdout
        self.assertRegex(text, r"peak of rank 3 grew by 58 MiB.*\n +\+58 MiB +line +job.py:4 in <module>: from 2 MiB")


class Copies(StandinCase):
    def copy(self, rank, *changes, source="trace.db"):
        name = f"rank{rank}.db"
        shutil.copyfile(self.folder / source, self.folder / name)
        with contextlib.closing(sqlite3.connect(self.folder / name)) as database:
            database.executescript(
                ";".join(["PRAGMA synchronous = OFF", f"UPDATE processes SET rank = {rank}", *changes])
            )
        return name

    def failing(self, rank, host, after_s, clock_us=0):
        return self.copy(
            rank,
            f"UPDATE processes SET host = '{host}'",
            f"UPDATE run SET started_us = started_us + {clock_us}",
            f"UPDATE events SET time_us = {int(after_s * 1e6)} WHERE type = 'failure'",
        )

    def first_failure(self, *traces):
        first = self.report(*traces)["first_failure"]
        return first["rank"], first["certain"]

    def test_which_failed_first(self):
        self.record_source("start(); alloc(MIB); alloc(2**40); raise SystemExit(1)", status=1)
        self.assertEqual(self.first_failure(self.failing(0, "a", 5.1), self.failing(1, "a", 5)), (1, True))
        # On one host the clock counts, however late a rank began.
        self.assertEqual(self.first_failure(self.failing(0, "a", 9), self.failing(1, "a", 5, 10**7)), (0, True))
        self.assertEqual(self.first_failure(self.failing(0, "a", 9), self.failing(1, "b", 5)), (1, True))
        self.assertEqual(self.first_failure(self.failing(0, "a", 5.1), self.failing(1, "b", 5)), (1, False))
        skewed = [self.failing(0, "a", 9), self.failing(1, "b", 5, HOUR_US)]
        self.assertIn(
            "rank 1 on b probably failed first, 5.00 s after the job began; "
            "the hosts' clocks, which may differ, put rank 0",
            self.gpumem("report", *skewed).stdout,
        )
        self.assertRegex(
            self.gpumem("report", *skewed).stdout, r"\Arecorded: .*\nerror: .*\n  On rank 1(.*\n)+rank 1 on b"
        )
        report = self.report(*skewed)
        self.assertEqual((report["ledgers"][0]["rank"], report["findings"][0]["rank"]), (1, 1))

    def test_ranks_that_the_launcher_stopped_did_not_fail_first(self):
        self.record_source("start(); alloc(MIB)")
        traces = [
            self.copy(rank, f"UPDATE run SET exit_status = {status}") for rank, status in enumerate((143, 137, 1, 0))
        ]
        self.assertEqual(self.first_failure(*traces), (2, True))
        self.assertIn("exit status 1 in rank2.db", self.gpumem("report", *traces, "--max-peak=1T", status=1).stdout)

    def test_a_broken_trace_among_many_is_left_out(self):
        self.record_source("start(); alloc(MIB)")
        (self.folder / "rank1.db").touch()
        done = self.gpumem("report", self.copy(0), self.copy(2), "rank1.db", "--max-peak=1T", status=2)
        self.assertIn("rank1.db: it is empty", done.stderr)
        self.assertRegex(done.stdout, r"(?s)left out: rank1.db.*NOT JUDGED.*rank 1 has no trace.*rank 0.*rank 2")

    def test_256_traces_need_few_open_files_and_one_screen(self):
        self.record_source("start(); free(alloc(MIB))")
        self.gpumem("record", "-o", "large.db", "--", *self.program("start(); free(alloc(100 * MIB))"))
        traces = [self.copy(rank, source="large.db" if rank == 200 else "trace.db") for rank in range(256)]
        text = self.gpumem(
            "report",
            *traces,
            "--max-peak=350MiB",
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
        ).stdout
        self.assertIn("the process peak of rank 200 is 400 MiB", text)
        self.assertRegex(text, r"rank 200 .* outlier\n  and 240 more")
        self.assertLess(len(text.splitlines()), 50)


if __name__ == "__main__":
    main()
