"""Whatever is killed, and whenever, the trace keeps every finished event."""

import concurrent.futures
import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from recorded import CHURN, StandinCase, finished_in, wait_until
from support import BUILD, DATA, GPUMEM, MIB, main

KILLS = 200
# Makes state of every sort before a commit, and uses it after the next line.
ACROSS_A_COMMIT = """
    import sqlite3, time
    def committed():
        with sqlite3.connect("trace.db") as trace:
            return trace.execute("SELECT count(*) FROM failures").fetchone()[0]
    torch = Torch(); torch.init()
    kept, freed, pending = [torch.empty(size * MIB) for size in (1, 2, 3)]; torch.free(pending, 1)
    plain, blas = alloc(MIB), handle("cublasCreate_v2")
    for size in (2**50, 5):
        alloc(size)
        while not (os.path.exists("trace.db") and committed()):
            time.sleep(0.02)
        if os.environ.get("KILL") and size > 5:
            os.kill(os.getppid(), 9); time.sleep(0.1)
    torch.free(freed, 0); torch.empty(4 * MIB); torch.empty_cache(); free(plain)
    cuda.cuDevicePrimaryCtxRelease_v2(0)
"""
TOTALS = """
    SELECT total(count), total(bytes), total(live) FROM (
        SELECT kind, 1 AS count, size AS bytes, free_event IS NULL AS live FROM lifetimes
        UNION ALL SELECT kind, count, bytes, 0 FROM dropped)
    WHERE kind = 'request'
"""
KILLED_GROUP = "start(); [alloc(512) for _ in range(500)]; os.killpg(0, 9)"


class Recovery(StandinCase):
    def record_killed(self, source=KILLED_GROUP, **options):
        return self.record_source(source, status=-signal.SIGKILL, start_new_session=True, **options)

    def assert_recovered(self, trace="trace.db", requests=500):
        report = self.report(trace)
        self.assertEqual((report["requests"], report["complete"], report["exit_status"]), (requests, True, None))

    def files(self):
        return sorted(path.name for path in self.folder.glob("trace*"))

    def test_a_recovered_trace_is_the_one_that_would_have_been_written(self):
        rows = [
            "SELECT event, size, kind, pool, location, free_event, complete_event FROM lifetimes",
            "SELECT event, size, recovered FROM failures",
            "SELECT name, requests, failures, peak_reserved_bytes, final_reserved_bytes FROM pools",
            "SELECT (SELECT count(*) FROM sites), (SELECT count(*) FROM frames), (SELECT count(*) FROM stacks)",
            "SELECT name FROM sqlite_master",
        ]
        self.record_source(ACROSS_A_COMMIT)
        whole = [self.query(sql) for sql in rows]
        (self.folder / "trace.db").unlink()
        done = self.record_killed(ACROSS_A_COMMIT, env={"KILL": "1"})
        self.assertEqual(done.stderr.count("`gpumem record` has died"), 1)
        self.assertIn("recovered trace.db", self.gpumem("report").stderr)
        self.assertEqual([self.query(sql) for sql in rows], whole)
        self.assertEqual(self.files(), ["trace.db"])

    def test_the_files_are_private_and_enough_wherever_they_are(self):
        self.record_killed()
        moved = self.folder / "moved"
        moved.mkdir(0o700)
        for name in self.files():
            shutil.move(self.folder / name, moved / name.replace("trace", "other"))
        self.assertEqual([path for path in moved.rglob("*") if path.stat().st_mode & 0o077], [])
        self.assert_recovered("moved/other.db")
        self.assertEqual([(path.name, path.stat().st_mode & 0o077) for path in moved.iterdir()], [("other.db", 0)])

    def test_another_hosts_spool_is_only_read_until_it_has_long_been_silent(self):
        self.record_killed()
        owner = self.folder / "trace.db.spool" / "owner"
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        host = os.uname().nodename.encode()
        elsewhere = owner.read_bytes().replace(boot, boot[::-1]).replace(host + b"\0", b"_" * len(host) + b"\0")
        owner.write_bytes(elsewhere)
        self.assert_recovered()
        self.assertEqual(self.files(), ["trace.db", "trace.db.spool"])
        started = self.query("SELECT started_us FROM run")[0][0].to_bytes(8, sys.byteorder)
        seen_at = elsewhere.index(started) + 8
        owner.write_bytes(elsewhere[:seen_at] + bytes(8) + elsewhere[seen_at + 8 :])
        self.assert_recovered()
        self.assertEqual(self.files(), ["trace.db"])

    def test_commands_side_by_side_all_get_the_whole_trace(self):
        self.record_killed()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: self.assert_recovered(), range(6)))
        self.assertEqual(self.files(), ["trace.db"])

    def test_a_new_recording_keeps_the_killed_one_whole(self):
        self.record_killed()
        self.record("true")
        self.assertEqual(self.files(), ["trace.db", "trace.db.old"])
        self.assert_recovered("trace.db.old")

    def test_an_import_keeps_the_killed_one_whole(self):
        self.record_killed()
        self.gpumem("import", DATA / "files" / "plain.pickle.xz")
        self.assert_recovered("trace.db.old")
        self.assertEqual((self.files(), self.report()["requests"]), (["trace.db", "trace.db.old"], 83))

    def test_a_commit_that_was_cut_short_is_undone(self):
        self.record_killed(ACROSS_A_COMMIT, env={"KILL": "1"})
        torn = """if True:
            import os, sqlite3
            trace = sqlite3.connect("trace.db"); trace.execute("PRAGMA cache_size = 1")
            trace.execute("DELETE FROM sites"); trace.execute("UPDATE progress SET state = zeroblob(1 << 20)")
            os._exit(0)
        """
        self.run_program(sys.executable, "-c", torn)
        self.assertIn("trace.db-journal", self.files())
        self.assert_recovered(requests=4)
        self.assertEqual(self.files(), ["trace.db"])

    def test_a_program_that_outlives_its_collector_is_read_and_left_to_go_on(self):
        command = self.program("start(); alloc(1); os.kill(os.getppid(), 9); input(); alloc(2)")
        recording = self.start_recording(*command, stdin=subprocess.PIPE)
        recording.wait()
        report = self.report()
        self.assertEqual((report["requests"], report["complete"]), (1, False))
        recording.communicate("\n")
        self.assert_recovered(requests=2)

    def test_a_file_system_with_no_locks(self):
        self.env["LD_PRELOAD"] = str(BUILD / "tests" / "libno_locks.so")
        self.env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
        command = self.program("start(); [alloc(512) for _ in range(500)]; print(flush=True); input()")
        recording = self.start_recording(*command, stdin=subprocess.PIPE)
        recording.stdout.readline()
        self.assert_refused("record", "echo", "ran", says="another gpumem is recording")
        os.killpg(recording.pid, signal.SIGKILL)
        recording.communicate()
        self.assert_recovered()
        self.assertEqual(self.files(), ["trace.db"])

    def test_a_damaged_spool_gives_what_comes_before_the_damage(self):
        self.record_killed("start(); os.kill(os.getppid(), 9); [alloc(512) for _ in range(500)]")
        (chunk,) = self.folder.glob("trace.db.spool/*/events.0")
        with chunk.open("r+b") as file:
            file.seek(len(chunk.read_bytes().rstrip(b"\0")) // 2)
            file.write(b"\xff" * (MIB // 4))
        report = self.report()
        self.assertFalse(report["complete"])
        self.assertTrue(200 < report["requests"] < 300)
        self.assertIn("events.0 is damaged", self.gpumem("report").stdout)


class RandomKills(StandinCase):
    def start_watch(self, folder):
        wait_until((folder / "trace.db").exists)
        command = [GPUMEM, "watch", "--interval=0.1"]
        return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, start_new_session=True)

    def kill_once(self, seed):
        """The moment is drawn from the program's progress. A slow job's kills meet more commits and trims.
        It is watched too, and half of the watchers are killed with it."""
        chance = random.Random(seed)
        victim = ("program", "collector", "group")[seed % 3]
        slow = seed % 10 == 0
        requests = 8000
        folder = self.folder / str(seed)
        folder.mkdir()
        # The lock shows when every process has gone.
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            command = ["sh", "-c", 'echo $$; exec "$@"', "-", CHURN, 1, requests, 20000 if slow else 400000]
            recording = self.start_recording(
                f"--max-size={150000 * slow}", *command, cwd=folder, pass_fds=[lock.fileno()]
            )
        program, moment = int(recording.stdout.readline()), max(chance.randrange(-1000, requests), 0)
        watch = self.start_watch(folder) if slow else None
        wait_until(lambda: finished_in(folder) >= moment)
        time.sleep(chance.random() * 0.01)
        with contextlib.suppress(ProcessLookupError):
            os.kill({"program": program, "collector": recording.pid, "group": -recording.pid}[victim], signal.SIGKILL)
        if watch and seed % 20:
            os.killpg(watch.pid, signal.SIGKILL)
        recording.communicate()
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        if watch:
            last_line = watch.communicate(timeout=200)[0].splitlines()[-1:]
            self.assertTrue(seed % 20 or (watch.returncode == 0 and ": ended" in last_line[0]), (seed, last_line))

        report = json.loads(self.gpumem("report", "--format=json", folder / "trace.db").stdout)
        with contextlib.closing(sqlite3.connect(folder / "trace.db")) as trace:
            integrity = trace.execute("PRAGMA integrity_check").fetchall()
            count, total, live = trace.execute(TOTALS).fetchone()
        context = f"seed {seed}, {victim}"
        self.assertEqual((integrity, report["complete"]), ([("ok",)], True), context)
        self.assertIn(count - finished_in(folder), (0, 1), context)
        self.assertEqual(total, count * (count + 1) / 2, context)
        self.assertIn(live, (min(count, 7), min(count, 8)), context)
        if victim == "collector":
            self.assertEqual(count, requests, context)
        shutil.rmtree(folder)

    def test_every_finished_event_is_kept(self):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(self.kill_once, range(KILLS)))


if __name__ == "__main__":
    main()
