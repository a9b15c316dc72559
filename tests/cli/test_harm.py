"""Whatever becomes of the recording, the program runs as it would alone, and the user is told once."""

import contextlib
import os
import resource
import signal
import sqlite3
import subprocess
import unittest
from pathlib import Path

from recorded import CHURN, StandinCase, finished_in, wait_until
from support import BUILD, GPUMEM, main

JOB = "start(); [free(alloc(MIB)) for _ in range(100)]; print('done')"


class Harm(StandinCase):
    def assert_told_once(self, done, *says):
        messages = [line for line in done.stderr.splitlines() if not line.startswith("gpumem: wrote")]
        self.assertEqual(len(messages), 1, messages)
        for text in says:
            self.assertIn(text, messages[0])

    def requests(self):
        """Those of the busiest pool."""
        return self.query("SELECT max(requests) FROM pools")[0][0]

    def assert_whole(self, requests):
        self.assertEqual((self.requests(), self.report()["complete"]), (requests, True))


class Disks(Harm):
    def on_own_mounts(self, script, *command, **options):
        """Runs a script in which "$@" is the command. `disk` is a folder to mount on."""
        if self.run_program("unshare", "-rm", "true", status=None).returncode:
            self.skipTest("needs root, or a user namespace, to mount a disk")
        (self.folder / "disk").mkdir(exist_ok=True)
        return self.run_program("unshare", "-rm", "sh", "-ec", script, "-", *command, **options)

    def test_nowhere_to_write(self):
        command = [GPUMEM, "record", "-o", "disk/trace.db", "sh", "-c", 'echo "ran$GPUMEM_SPOOL"; exit 7']
        for mount, cause in [("ro", "Read-only file system"), ("size=8k", "full"), ("nr_inodes=1", "No space")]:
            with self.subTest(mount):
                done = self.on_own_mounts(f'mount -t tmpfs -o {mount} - disk; "$@" || echo $?; ls disk', *command)
                self.assertEqual(done.stdout, "ran\n7\n")
                self.assert_told_once(done, "the command runs unrecorded", cause)

    def test_a_folder_that_we_may_not_write(self):
        (self.folder / "closed").mkdir(0o500)
        plain_user = [] if os.geteuid() else ["setpriv", "--bounding-set=-all"]
        done = self.run_program(*plain_user, GPUMEM, "record", "-o", "closed/trace.db", *self.program(JOB))
        self.assertEqual(done.stdout, "done\n")
        self.assert_told_once(done, "the command runs unrecorded", "Permission denied")

    def test_an_older_trace_does_not_pass_for_an_unrecorded_run(self):
        self.record_source(JOB)
        done = self.run_program("sh", "-c", 'ulimit -f 0; exec "$@"', "-", GPUMEM, "record", "echo", "ran")
        self.assertEqual(done.stdout, "ran\n")
        self.assert_told_once(done, "the command runs unrecorded")
        self.assertEqual([path.name for path in self.folder.glob("trace*")], ["trace.db.old"])

    def test_a_disk_that_fills_keeps_the_start_and_counts_the_rest(self):
        requests = 300000
        for size in "512k", "4m":
            with self.subTest(size):
                script = f'mount -t tmpfs -o size={size} - disk; "$@"; cp -r disk {size}'
                done = self.on_own_mounts(script, GPUMEM, "record", "-o", "disk/trace.db", CHURN, 1, requests)
                self.assertEqual(finished_in(self.folder), requests)
                self.assertRegex(done.stderr, "No space|full")
                self.assert_told_once(done)
                report = self.report(f"{size}/trace.db")
                self.assertFalse(report["complete"])
                self.assertGreaterEqual(report["requests"] + report["lost_events"] / 3, requests - 8)
                kept = "SELECT count(*), total(size) FROM requests WHERE kind = 'request'"
                ((count, total),) = self.query(kept, trace=f"{size}/trace.db")
                self.assertEqual((total, count > 0), (count * (count + 1) / 2, size == "4m"))

    def test_no_shared_memory_or_temporary_folder_is_needed(self):
        script = 'mount -t tmpfs -o ro,size=4k - /dev/shm; TMPDIR=/dev/shm "$@"'
        self.on_own_mounts(script, GPUMEM, "record", *self.program(JOB))
        self.assert_whole(100)

    def test_the_programs_own_limits(self):
        for limit in "FSIZE", "NOFILE":
            with self.subTest(limit):
                done = self.record_source(f"""
                    import resource, signal
                    signal.signal(signal.SIGXFSZ, signal.SIG_DFL); start()
                    resource.setrlimit({getattr(resource, "RLIMIT_" + limit)}, (3, 3))
                    print(len([free(alloc(1)) for _ in range(20000)]))
                """)
                self.assertEqual(done.stdout, "20000\n")
                # One file of the spool is enough, as the program waits for each commit.
                self.assert_whole(20000)

    def test_a_spool_that_is_taken_away(self):
        done = self.record_source("import shutil; start(); shutil.rmtree('trace.db.spool', True); " + JOB)
        self.assertEqual(done.stdout, "done\n")
        self.assertEqual(done.stderr.count("the trace is not finished"), 1)
        self.assertFalse(self.report()["complete"])

    def test_nothing_is_open_to_others_whatever_the_umask(self):
        listing = "os.system('find trace.db* -perm /077; ls trace.db.spool/*/events.0 >&2')"
        done = self.record_source(f"start(); alloc(1); {listing}", umask=0)
        self.assertIn("events.0", done.stderr)
        self.assertEqual((done.stdout, (self.folder / "trace.db").stat().st_mode & 0o077), ("", 0))


class Collector(Harm):
    def test_one_that_is_stopped_does_not_stop_the_program(self):
        # More than the backlog at which it would wait.
        requests = 500000
        recording = self.start_recording(
            "sh", "-c", 'read _; exec "$@"', "-", CHURN, 1, requests, stdin=subprocess.PIPE
        )
        wait_until((self.folder / "trace.db").exists)
        recording.send_signal(signal.SIGSTOP)
        print(file=recording.stdin, flush=True)
        wait_until(lambda: finished_in(self.folder) == requests)
        recording.send_signal(signal.SIGCONT)
        recording.communicate()
        self.assertEqual(self.query("SELECT max(requests), lost_events FROM pools, processes"), [(requests, 0)])

    def test_one_that_a_query_locks_out_catches_up(self):
        command = self.program("input(); " + JOB + "; input()")
        recording = self.start_recording("env", "PYTHONUNBUFFERED=1", *command, stdin=subprocess.PIPE)
        wait_until((self.folder / "trace.db").exists)
        with contextlib.closing(sqlite3.connect(self.folder / "trace.db")) as reader:
            reader.executescript("BEGIN; SELECT * FROM run")
            print(file=recording.stdin, flush=True)
            self.assertEqual(recording.stdout.readline(), "done\n")
            self.assertIn("database is locked", recording.stderr.readline())
        recording.communicate("\n")
        self.assert_whole(100)


class Descriptors(Harm):
    def test_the_program_closes_them_all_and_opens_its_own(self):
        self.record_source("""
            start(); alloc(1); os.closerange(0, 1024)
            files = [os.open(f"own.{n}", os.O_RDWR | os.O_CREAT) for n in range(16)]
            [os.pwrite(file, b"mine", 0) for file in files]
            handle("cublasCreate_v2"); [free(alloc(1)) for _ in range(9999)]
            assert [os.read(file, 9) for file in files] == [b"mine"] * 16
            assert len(os.listdir("/proc/self/fd")) == 17
        """)
        self.assertEqual({path.read_text() for path in self.folder.glob("own.*")}, {"mine"})
        self.assert_whole(10000)

    def test_the_recorder_holds_none(self):
        command = self.program("start(); alloc(1); handle('cublasCreate_v2'); print(os.listdir('/proc/self/fd'))")
        self.assertEqual(self.record(*command).stdout, self.run_program(*command).stdout)

    def test_closed_streams_stay_closed(self):
        command = self.program("start(); alloc(1); os._exit(os.open('/', 0) + os.open('/', 0) + os.open('/', 0))")
        self.run_program("sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", GPUMEM, "record", *command, status=0 + 1 + 2)
        self.assert_whole(1)


class Threads(Harm):
    def test_forks_while_threads_allocate(self):
        self.record(CHURN, 8, 10000, "fork")
        self.assertEqual(self.query("SELECT count(*), sum(lost_events) FROM processes"), [(21, 0)])
        # A child that unwinds hangs only now and then.
        unwound = "SELECT count(DISTINCT process) FROM sites WHERE native_stack"
        self.assertEqual(self.query(unwound), [(1,)])
        self.assert_whole(80000)

    def test_exit_while_threads_allocate(self):
        for _ in range(5):
            # GCC 12's leak check can crash on a running thread's dynamic thread-local storage.
            self.record(CHURN, 8, 10**9, "exit", env={"ASAN_OPTIONS": "detect_leaks=0"})
            self.assertTrue(self.report()["complete"])
            self.assertIn(self.requests() - finished_in(self.folder), range(8 + 1))


needs_jemalloc = unittest.skipUnless(Path(f"{CHURN}_jemalloc").exists(), "needs jemalloc")


class Runtimes(Harm):
    def setUp(self):
        super().setUp()
        if "GPUMEM_SANITIZER_RUNTIME" in self.env:
            self.skipTest("no other runtime mixes with the sanitizers")

    @needs_jemalloc
    def test_jemalloc_by_ld_preload(self):
        source = JOB + "; print(os.environ['LD_PRELOAD'], hasattr(ctypes.CDLL(None), 'mallctl'))"
        done = self.record_source(source, env={"LD_PRELOAD": "libjemalloc.so.2"})
        self.assertEqual(done.stdout, "done\nlibjemalloc.so.2 True\n")
        self.assert_whole(100)

    def record_linked_with(self, name):
        done = self.record(f"{CHURN}_{name}", 4, 2000)
        self.assertRegex(done.stderr, r"\Agpumem: wrote .*\n\Z")
        self.assert_whole(8000)

    @needs_jemalloc
    def test_a_program_that_links_jemalloc(self):
        self.record_linked_with("jemalloc")

    def test_programs_that_link_a_sanitizer(self):
        for name in "address", "thread":
            with self.subTest(name):
                self.record_linked_with(name)

    def test_a_large_static_block_loaded_later_never_restarts_the_program(self):
        command = self.program("print('once', flush=True); ctypes.CDLL('libtsan.so.2')")
        done = self.record(*command, status=self.run_program(*command, status=None).returncode)
        self.assertEqual(done.stdout, "once\n")

    def test_the_recorder_has_no_race_on_16_threads(self):
        recorder = BUILD / "tests" / "thread" / "libgpumem-recorder.so"
        settings = [f"{name}={recorder}" for name in ("CUDA_INJECTION64_PATH", "GPUMEM_RECORDER")]
        done = self.record("env", *settings, f"{CHURN}_thread", 16, 5000)
        self.assertNotIn("ThreadSanitizer", done.stderr)
        self.assert_whole(16 * 5000)


if __name__ == "__main__":
    main()
