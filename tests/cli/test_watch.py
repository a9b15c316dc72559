"""gpumem watch: in lines, on real traces as they stood during their runs, and on a screen in tmux."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
import unittest

from causes import ROWS
from outputs import ESCAPES
from recorded import StandinCase, wait_until
from support import DATA, GPUMEM, main
from unfinished import SlowedTrace

STEPS = """
    import sys
    torch = Torch(); torch.init(); torch.empty(100 * MIB)
    for line in sys.stdin:
        if torch.empty(int(line) * MIB) < 0:
            exit(1)
"""


class WatchCase(StandinCase):
    def start_job(self, *options):
        job = self.start_recording(*options, "--", *self.program(STEPS), stdin=subprocess.PIPE)
        wait_until(lambda: any(self.folder.glob("*.db")))
        return job

    def step(self, job, mib):
        job.stdin.write(f"{mib}\n")
        job.stdin.flush()

    def start_watch(self, *arguments):
        watch = subprocess.Popen(
            [GPUMEM, "watch", "--interval=0.2", *arguments], cwd=self.folder, stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(lambda: (watch.kill(), watch.stdout.close(), watch.wait()))
        return watch

    def read_until(self, watch, words):
        for line in watch.stdout:
            if words in line:
                return line
        return self.fail(f"no line has {words!r}")


class Lines(WatchCase):
    def test_it_follows_a_job_to_its_end(self):
        job, watch = self.start_job(), self.start_watch()
        self.read_until(watch, "GPU 0: running; 100 MiB in use")
        self.step(job, 50)
        self.read_until(watch, "running; 150 MiB in use")
        job.communicate(f"{2**20}\n")
        rest = watch.stdout.read()
        self.assertIn("ended with status 1; at the failure, 150 MiB in use", rest)
        self.assertEqual(len(re.findall(r"error: .*job.py:4.*\[oversized-request\]\n  fix: ", rest)), 1)
        self.assertEqual(watch.wait(), 0)

    def test_a_recording_that_is_killed_is_recovered(self):
        job, watch = self.start_job(), self.start_watch()
        self.read_until(watch, "running; 100 MiB")
        os.killpg(job.pid, signal.SIGKILL)
        self.assertIn("GPU 0: ended; at the peak", watch.stdout.read())
        self.assertEqual(watch.wait(), 0)
        self.assertEqual([path.name for path in self.folder.glob("trace*")], ["trace.db"])

    def test_ranks_are_found_and_put_in_order(self):
        for rank in (10, 2):
            self.gpumem("record", "-o", "trace.%r.db", *self.program("start(); alloc(MIB)"), env={"RANK": str(rank)})
        self.assertEqual(re.findall(r"^\S+ (.*?):", self.gpumem("watch").stdout, re.M), ["rank 2", "rank 10"])

    def test_bad_input(self):
        self.record_source("start(); alloc(MIB)")
        (self.folder / "notes").write_text("no trace")
        os.mkfifo(self.folder / "pipe")
        self.assert_refused("watch", "notes", says="notes")
        self.assert_refused("watch", "pipe", says="is a pipe")
        self.assert_refused("watch", "missing.db", says="missing.db: No such file")
        self.assert_refused("watch", "--interval=soon", says="not a number of seconds")
        done = self.gpumem("watch", "trace.db", "notes", status=2)
        self.assertRegex(done.stdout, "trace.db: ended with status 0.*\n.*notes: cannot be read")

    def test_text_stays_text(self):
        self.record(*self.program("start(); alloc(2**50); exit(1)", f"job{ESCAPES}.py".replace("/", "")), status=1)
        (self.folder / "trace.db").rename(self.folder / "\033[2J.db")
        self.assertNotRegex(self.gpumem("watch", "\033[2J.db", "\033[2J.db.gone", status=2).stdout, "[\033\a]")


class Forecasts(WatchCase):
    """Each stored run is slowed to a minute, and cut off on its way."""

    def told_at(self, names, seconds, folder="causes"):
        traces = [SlowedTrace(DATA / folder / f"{name}.db.xz", self.folder / name, 60) for name in names]
        for trace in traces:
            trace.stop_at(seconds)
        watch, told = self.start_watch(*names), []
        while sum(f" {names[0]}: running" in line or " GPU 0: running" in line for line in told) < 2:
            told.append(watch.stdout.readline())
            self.assertTrue(told[-1])
        watch.kill()
        return "".join(line for line in told if re.search(": (warning|error): ", line))

    def test_a_leak_is_foreseen(self):
        told = self.told_at(["view_keeps_base"], 20)
        left = re.search(r"limited to 2(?:.00)? GiB, is full in about (\d+) seconds: .*cases.py:100 keeps", told)
        self.assertAlmostEqual(int(left[1]) / 40, 1, delta=0.2)

    def test_a_growing_tensor_is_foreseen_early_and_a_slow_load_is_not(self):
        self.assertIn("held by seen", self.told_at(["joins_as_it_goes"], 20, "labelled"))
        self.assertEqual(self.told_at(["loads_slowly"], 30, "labelled"), "")

    def test_the_room_of_jax_is_its_pool(self):
        self.assertIn("JAX's pool, limited to", self.told_at(["jax_keeps"], 50))

    def test_healthy_jobs_get_no_warning(self):
        names = [path.name.split(".")[0] for path in sorted((DATA / "causes").glob("*.db.xz"))]
        for seconds in (20, 50):
            self.assertEqual(self.told_at([name for name in names if not ROWS[name]["verdict"]], seconds), "")


@unittest.skipUnless(shutil.which("tmux"), "needs tmux")
class Screen(WatchCase):
    def tmux(self, *arguments, **options):
        return self.run_program("tmux", "-u", "-f", os.devnull, "-S", "tmux", *arguments, **options).stdout

    def open(self, *arguments, env="LC_ALL=C.UTF-8"):
        watch = shlex.join([GPUMEM, "watch", "--interval=0.2", *arguments])
        command = f"trap : INT; {env} {watch}; echo status $?; read -r _"
        self.tmux("new-session", "-d", "-x80", "-y24", "sh", "-c", command)
        self.addCleanup(self.tmux, "kill-server")

    def shows(self, *patterns):
        deadline = time.monotonic() + 60
        while True:
            screen = self.tmux("capture-pane", "-p")
            if all(re.search(pattern, screen, re.M) for pattern in patterns):
                return
            self.assertLess(time.monotonic(), deadline, f"{patterns}\n{screen}")
            time.sleep(0.1)

    def test_through_a_resize_and_the_end_of_the_job(self):
        job = self.start_job()
        self.open()
        self.shows(r"running, \d:\d\d$", r"^ GPU 0 +100 MiB", "^By owner", r"MiB  PyTorch's pool +█", "^Timeline")
        for width, height in ((120, 40), (3, 2), (50, 20)):
            self.tmux("resize-window", f"-x{width}", f"-y{height}")
            self.shows(rf"\A(.*\n){{{height - 1}}} q")
        self.step(job, 50)
        self.shows(r"\A(?=.{50}$).*running", r"^ GPU 0 +150 MiB")
        self.tmux("resize-window", "-x100", "-y30")
        job.communicate(f"{2**20}\n")
        self.shows(r"\A(?=.{100}$).*ended with status 1", "^error: ", "fix: ", "at the failure", "The job has ended")
        self.tmux("send-keys", "q")
        self.shows("GPU 0: ended with status 1", "^status 0")

    def test_many_jobs_in_a_plain_and_unknown_terminal(self):
        stored = [DATA / "labelled" / f"{name}.db.xz" for name in ("features_fixed", "trainer_too_large")]
        for path, name in zip(stored, "ab"):
            shutil.copy(path, self.folder / name)
        self.open(str(self.folder / "a"), str(self.folder / "b"), env="LC_ALL=C TERM=unheard-of")
        self.shows("^>b .*###.* out-of-capacity", "6.45 GiB  activation #", r"\A[ -~\n]*\Z")
        self.tmux("send-keys", "k")
        self.shows("^>a ", "By role, at the peak")
        self.tmux("send-keys", "C-c")
        self.shows(r"\A(?!(.|\n)*Timeline)")


if __name__ == "__main__":
    main()
