import os
import re
import shutil
import signal
import subprocess
import time

from recorded import StandinCase
from support import BUILD, DATA, GPUMEM, MIB, ROOT, main


class Command(StandinCase):
    def test_keeps_streams_and_status(self):
        done = self.record("sh", "-c", "cat; echo err >&2; exit 7", input="in", status=7)
        self.assertEqual(done.stdout, "in")
        self.assertEqual(done.stderr, "err\ngpumem: the command never used CUDA, so trace.db holds no events\n")
        self.assertEqual(self.report()["exit_status"], 7)
        self.assert_refused("replay", says="no GPU allocations")

    def test_leaves_no_descriptor_or_library_path(self):
        listing = ["sh", "-c", "ls /proc/$$/fd; echo $LD_LIBRARY_PATH; grep -E 'Sig(Ign|Blk)' /proc/self/status"]
        self.assertEqual(self.record(*listing).stdout, self.run_program(*listing).stdout)

    def test_dies_by_the_same_signal_and_loses_nothing(self):
        self.record_source(
            "start(); [alloc(512) for _ in range(5000)]; os.kill(os.getpid(), 9)", status=-signal.SIGKILL
        )
        report = self.report()
        self.assertEqual((report["requests"], report["complete"], report["exit_status"]), (5000, True, 137))

    def test_passes_signals_on_and_can_be_read_meanwhile(self):
        command = self.program("""
            import signal, sys
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
            start(); alloc(MIB); signal.pause()
        """)
        with subprocess.Popen(
            [GPUMEM, "record", *command], cwd=self.folder, env=self.env, stderr=subprocess.DEVNULL
        ) as recording:
            self.addCleanup(recording.kill)
            for _ in range(600):
                if (self.folder / "trace.db").exists() and self.report()["requests"]:
                    break
                time.sleep(0.1)
            complete = self.report()["complete"]
            second = self.record("true", status=None)
            recording.terminate()
            self.assertEqual(recording.wait(), 42)
        self.assertFalse(complete)
        self.assertIn("another gpumem is recording", second.stderr)
        self.assertEqual(self.report()["requests"], 1)

    def test_an_older_trace_is_kept(self):
        self.record_source("start(); alloc(MIB)")
        self.assert_refused("record", "--", "no-such-command", status=127, says="cannot run no-such-command")
        self.assertEqual(self.report()["requests"], 1)
        self.record("true")
        self.assertEqual((self.report()["requests"], self.report("trace.db.old")["requests"]), (0, 1))
        self.assertEqual(sorted(path.name for path in self.folder.glob("trace*")), ["trace.db", "trace.db.old"])
        self.assertEqual((self.folder / "trace.db").stat().st_mode & 0o077, 0)

    def test_runs_that_never_use_cuda_push_no_good_trace_out(self):
        self.record_source("start(); alloc(MIB)")
        for command in (["true"], ["true"], self.program("start(); alloc(1); alloc(2)")):
            self.record(*command)
            self.assertEqual(self.report("trace.db.old")["requests"], 1)
        self.assertEqual(self.report()["requests"], 2)

    def test_no_verb_replaces_a_trace_that_is_being_recorded(self):
        command = self.program("start(); alloc(1); print(flush=True); input(); alloc(2)")
        recording = self.start_recording(*command, stdin=subprocess.PIPE)
        recording.stdout.readline()
        other = DATA / "files" / "plain.pickle.xz"
        (self.folder / "link").symlink_to("trace.db")
        for verb, name in [("import", "trace.db"), ("report", "link"), ("export --format=trace", "./trace.db")]:
            self.assert_refused(*verb.split(), other, "-o", name, says="another gpumem is recording")
        recording.communicate("\n")
        self.assertEqual((self.report()["requests"], self.report()["complete"]), (2, True))
        self.assertEqual([path.name for path in self.folder.glob("trace*")], ["trace.db"])

    def test_children_that_are_left_running(self):
        recording = self.start_recording("sh", "-c", "exec 3<&0; cat <&3 &", stdin=subprocess.PIPE)
        self.assertEqual(recording.wait(), 0)
        _, said = recording.communicate()
        self.assertIn("its children are still running", said)
        self.assertNotIn("never used CUDA", said + self.gpumem("report").stdout)
        self.assertFalse(self.report()["complete"])

    def test_the_reader_of_our_output_is_no_child_of_the_command(self):
        for command, says in ("true", "never used CUDA"), ("sleep 5 >&- 2>&- &", "children are still running"):
            done = self.run_program("bash", "-c", 'exec "$0" record sh -c "$1" 2> >(cat)', GPUMEM, command)
            self.assertIn(says, done.stdout)

    def test_a_colon_in_the_install_path(self):
        installed = self.folder / "a:b"
        shutil.copytree(BUILD / "shims", installed / "shims")
        for name in ("gpumem", "libgpumem-recorder.so", "libgpumem-audit.so"):
            shutil.copy(BUILD / name, installed)
        job = self.program("start(); handle('cublasCreate_v2'); import cupy; cupy.empty(MIB)")
        done = self.run_program(installed / "gpumem", "record", *job)
        self.assertRegex(done.stderr, r"\Agpumem: wrote .*\n\Z")
        self.assertEqual(self.query("SELECT count(*) FROM handles WHERE kind = 'library-handle'"), [(1,)])
        self.assertEqual(self.query("SELECT count(*) FROM requests WHERE pool = 'cupy'"), [(1,)])
        done = self.run_program(installed / "gpumem", "record", "-o", installed / "trace.db", *job)
        self.assertRegex(done.stderr, r"\Agpumem: warning: the command runs unrecorded: .* colon.*\n\Z")

    def test_a_mistaken_name_stops_before_the_command(self):
        self.assert_refused("record", "-o", "missing/trace.db", "echo", "ran", says="cannot write beside")
        self.assert_refused("record", "-o", "site-packages", "echo", "ran", says="not a regular file")

    def test_only_the_documented_variables_are_kept(self):
        listed = re.findall(r"`([A-Z]+_[A-Z_]+)`", (ROOT / "docs/recording.md").read_text().split("these variables")[1])
        in_source = re.findall(r'"([A-Z]+_[A-Z_]+)"', (ROOT / "trace/recorder/facts.c").read_text())
        self.record_source("start()", env={"API_TOKEN": "hunter2", **dict.fromkeys(listed + in_source, "0")})
        self.assertCountEqual(
            [name for (name,) in self.query("SELECT name FROM facts WHERE kind = 'environment'")], listed
        )
        self.assertNotIn(b"hunter2", (self.folder / "trace.db").read_bytes())


class DriverLayer(StandinCase):
    def test_every_family(self):
        self.assert_sample_recorded(BUILD / "tests" / "allocations")

    def test_threads_lose_nothing_across_chunks(self):
        self.record_source("""
            import threading
            def work():
                start()
                for size in range(1, 2501):
                    free(alloc(size))
            threads = [threading.Thread(target=work) for _ in range(8)]
            [thread.start() for thread in threads]
        """)
        self.assertEqual(
            self.query(
                "SELECT count(*), sum(size), count(DISTINCT thread), count(complete_event), min(line) FROM requests"
            ),
            [(20000, 8 * sum(range(2501)), 8, 20000, 5)],
        )

    def test_fork_exec_and_children_share_a_trace(self):
        child = self.program("start(); alloc(3)", name="child.py")
        replacement = self.program("os.chdir('/'); start(); alloc(4)", name="replacement.py")
        self.record_source(f"""
            import subprocess
            start(); alloc(1)
            if not os.fork():
                alloc(2); os._exit(0)
            os.wait(); subprocess.run({child}, env=dict(os.environ, RANK="5"))
            os.execvp("{replacement[0]}", {replacement})
        """)
        rows = self.query("SELECT size, line, rank, pid FROM requests ORDER BY size")
        self.assertEqual([row[:3] for row in rows], [(1, 2, None), (2, 4, None), (3, 1, 5), (4, 1, None)])
        self.assertEqual((len({row[3] for row in rows}), rows[0][3]), (3, rows[3][3]))
        self.assertEqual(self.report()["processes"], 4)
        self.assertEqual(self.replay("--rank=5")["peak_reserved_bytes"], 3)
        self.assert_refused("replay", "--rank=6", says="--rank=5 --gpu=0")

    def test_a_child_that_ends_just_after_the_command_is_whole(self):
        self.record_source("""
            import time
            start(); ready, signal = os.pipe()
            if os.fork():
                os.read(ready, 1); os._exit(0)
            alloc(1); os.write(signal, b"."); time.sleep(0.3); alloc(2)
        """)
        report = self.report()
        self.assertEqual((report["requests"], report["complete"]), (2, True))

    def test_several_gpus(self):
        self.record_source("start(0); alloc(MIB); start(1); alloc(5 * MIB)", env={"STANDIN_GPUS": "2"})
        self.assertEqual(
            [(pool["gpu"], pool["peak_reserved_bytes"]) for pool in self.report()["pools"]], [(1, 5 * MIB), (0, MIB)]
        )
        self.assertEqual([self.replay(*gpu)["peak_reserved_bytes"] for gpu in ([], ["--gpu=0"])], [5 * MIB, MIB])

    def test_a_context_takes_its_memory_with_it(self):
        self.record_source("start(); alloc(MIB); cuda.cuDevicePrimaryCtxRelease_v2(0); start(); alloc(MIB)")
        self.assertEqual(self.report()["peak_requested_bytes"], MIB)

    def test_failed_calls(self):
        source = "start(); stream = make('cuStreamCreate', 0)\nfree(12345)\nalloc(0)\nalloc(2**50)"
        self.record_source(source, env={"STANDIN_FAIL": "cuStreamCreate:1:2"})
        self.assertEqual(
            self.query("SELECT call, status, line FROM failures"),
            [("cuStreamCreate", 2, 1), ("cuMemFree", 1, 2), ("cuMemAlloc", 1, 3), ("cuMemAlloc", 2, 4)],
        )

    def test_missing_cupti_is_a_warning(self):
        done = self.record_source("start(); print(alloc(MIB) > 0)", env={"GPUMEM_CUPTI": "/no/such/libcupti.so"})
        self.assertEqual(done.stdout, "True\n")
        self.assertIn("warning: driver calls are not recorded", done.stderr)
        self.assertFalse(self.report()["complete"])

    def test_the_recorder_is_a_quiet_guest(self):
        if os.environ.get("GPUMEM_SANITIZER_RUNTIME"):
            self.skipTest("sanitizers add their own")
        recorder = BUILD / "libgpumem-recorder.so"
        exported = self.run_program("nm", "-D", "--defined-only", recorder).stdout.split()[2::3]
        self.assertEqual([name for name in exported if not name.startswith(("gpumem_", "InitializeInjection"))], [])
        needed = [line for line in self.run_program("readelf", "-d", recorder).stdout.splitlines() if "NEEDED" in line]
        for line in needed:
            self.assertRegex(line, r"\[(libc|libdl|libpthread|ld-linux.*)\.so")


if __name__ == "__main__":
    main()
