"""Fails each host allocation of a command in turn, and each of its writes, and checks what is left each time.

SQLite and elfutils make thousands of allocations, and one in GPUMEM_SWEEP_STRIDE of theirs is failed. 1 takes all.
Under the sanitizers, where each run is slow, the sweeps take far fewer faults.
"""

import collections
import concurrent.futures
import contextlib
import gzip
import os
import pickle
import re
import shutil
import sqlite3
import subprocess
import tempfile
import unittest
from pathlib import Path

from histories import frames, freed, fresh, oom
from profiles import call, chrome, memory, page
from recorded import CHURN
from support import BUILD, GIB, GPUMEM, main
from test_labels import FAIL, LabelsCase
from test_rmm_log import LOG

SANITIZED = "GPUMEM_SANITIZER_RUNTIME" in os.environ
STRIDE = 53 if SANITIZED else int(os.environ.get("GPUMEM_SWEEP_STRIDE", 53))
# Thousands of runs are faster with no disk under them.
MEMORY = "/dev/shm"
ROOMY = os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > GIB
WRITES = "write,pwrite64,ftruncate,fallocate,fsync,fdatasync,mkdir,rename,link,sendfile,copy_file_range"
REQUESTS = "SELECT event, address, size, free_event, location FROM requests"


def rows_of(path, sql):
    """Fails unless the trace is sound and finished."""
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
        assert database.execute("SELECT finished FROM run").fetchall() == [(1,)]
        return database.execute(sql).fetchall()


def few(faults, most=30):
    """Evenly spaced, unless all are asked for."""
    return faults[:: 1 + len(faults) // most if STRIDE > 1 else 1]


class Sweep:
    """Each run has a folder of its own, which is its TMPDIR too, and starts with the same files."""

    def setUp(self):
        super().setUp()
        history = fresh(0, 100, frames=frames(("a.py", 1))) + freed(0, 100) + oom(150, free_mib=20)
        snapshot = pickle.dumps({"segments": [], "device_traces": [history]})
        (self.folder / "snapshot").write_bytes(snapshot)
        self.gpumem("import", "snapshot")
        older = (self.folder / "trace.db").read_bytes()
        self.files = {
            "snapshot": gzip.compress(snapshot),
            "log": LOG.encode(),
            "trace.db": older,
            "packed": gzip.compress(older),
            "out": b"an older report",
        }

    def start(self, folder, *command, **env):
        options = "verify_asan_link_order=0:detect_leaks=0"
        env = {**self.env, "TMPDIR": str(folder), "ASAN_OPTIONS": options, **env}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300, check=False)

    @contextlib.contextmanager
    def new_folder(self):
        with tempfile.TemporaryDirectory(dir=MEMORY if ROOMY else self.folder) as name:
            for file, content in self.files.items():
                Path(name, file).write_bytes(content)
            yield Path(name)

    def sweep(self, arguments, result, check, choose=list):
        """`result` reads what a good run made, and `check` gets that with the folder and the end of each run."""
        with self.new_folder() as folder:
            faults = choose(self.list_faults(folder, arguments))[:: 7 if SANITIZED else 1]
            expected = result(folder)

        def attempt(fault):
            with self.new_folder() as folder:
                done = self.run_with(fault, folder, arguments)
                try:
                    # libdw does not check the memory for its hash tables. The events must outlive that crash too.
                    if "elfutils was refused" not in done.stderr:
                        self.assertIn(done.returncode, (0, 3))
                    # Where no rename works any more, the one that set the older trace aside cannot be undone.
                    if "the older trace is now" in done.stderr:
                        (folder / "trace.db.old").rename(folder / "trace.db")
                    check(folder, done, expected)
                except (AssertionError, sqlite3.Error, OSError) as error:
                    return f"{fault}: status {done.returncode}, {done.stderr[-300:]!r}: {error!r:.300}"
                return done.returncode != 0 or "warning" in done.stderr

        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes = list(pool.map(attempt, faults))
        wrong = [outcome for outcome in outcomes if isinstance(outcome, str)]
        self.assertEqual(len(wrong), 0, "\n".join(wrong[:20]))
        self.assertIn(True, outcomes)
        print(f"{arguments[0]}: {len(faults)} faults, of which {outcomes.count(True)} were reported")

    def assert_holds(self, folder, **changes):
        """The files are as they were, but for these. None stands for any content."""
        expected = {**self.files, **changes}
        self.assertCountEqual(os.listdir(folder), expected)
        for name, content in expected.items():
            self.assertTrue(content is None or (folder / name).read_bytes() == content, f"{name} has changed")

    def assert_replaced(self, folder):
        self.assert_holds(folder, **{"trace.db": None, "trace.db.old": self.files["trace.db"]})

    def test_import(self):
        def check(folder, done, expected):
            # The message at the end can fail too, when the new trace is in place.
            if done.returncode and not (folder / "trace.db.old").exists():
                self.assert_holds(folder)
            else:
                self.assert_replaced(folder)
                self.assertEqual(rows_of(folder / "trace.db", REQUESTS), expected)

        profile = [call("a.py(1): f", 0, 9), call("aten::mm", 1, 3), memory(2, 0, 20, 23, 42), memory(3, 0, -20, 3, 42)]
        self.files["profile"] = chrome(profile).encode()
        self.files["page"] = page(*[gzip.decompress(self.files["snapshot"])] * 2).encode()
        for source, choose in ("snapshot", list), ("log", list), ("profile", few), ("page", few):
            self.sweep(["import", source], lambda folder: rows_of(folder / "trace.db", REQUESTS), check, choose)

    def test_labels_and_holders(self):
        def check(folder, done, expected):
            self.assert_holds(folder, **({} if done.returncode else {"out": expected}))

        self.record(*self.job(FAIL), status=1)
        self.files["trace.db"] = (self.folder / "trace.db").read_bytes()
        self.sweep(
            ["report", "--format=json", "--verbose", "-o", "out"], lambda f: (f / "out").read_bytes(), check, few
        )

    def test_fit(self):
        def check(folder, done, expected):
            self.assert_holds(folder)
            self.assertTrue(done.returncode or done.stdout == expected)

        for size in 2, 4:
            step = fresh(0, 10 * size, frames=frames(("a.py", 1))) + freed(0, 10 * size)
            self.files[str(size)] = pickle.dumps({"segments": [], "device_traces": [step + step[1:] * 3]})
        arguments = ["fit", "--capacity=8GiB", "2=2", "4=4"]
        self.sweep(arguments, lambda folder: self.start(folder, GPUMEM, *arguments).stdout, check, few)

    def test_report(self):
        def check(folder, done, expected):
            self.assert_holds(folder, **({} if done.returncode else {"out": expected}))

        for source in ("trace.db", "packed"):
            self.sweep(["report", source, "-o", "out"], lambda f: (f / "out").read_bytes(), check)

    def test_watch(self):
        def check(folder, done, expected):
            self.assert_holds(folder)
            self.assertTrue(done.returncode or "100 MiB reserved" in done.stdout)

        self.env["FAIL_IN_CHILDREN"] = "1"
        # Most of them are in the making of a report, which has a sweep of its own.
        self.sweep(
            ["watch", "trace.db"], lambda folder: None, check, lambda all: all[:20] + all[20:-20:9] + all[20:][-20:]
        )

    def test_record(self):
        self.sweep_recording([CHURN, 1, 20], "SELECT size FROM requests ORDER BY event")

    def test_record_with_labels_and_holders(self):
        job = self.job(FAIL)
        self.files["job.py"] = (self.folder / "job.py").read_bytes()
        rows = "SELECT size, role, module_path, shape, (SELECT count(*) FROM holders) FROM tensors ORDER BY event"
        self.sweep_recording(job, rows, lambda faults: few(faults, 10))

    def sweep_recording(self, job, rows, choose=list):
        def check(folder, done, expected):
            ran = (folder / "finished").exists()
            (folder / "finished").unlink(missing_ok=True)
            spool, older = folder / "trace.db.spool", folder / "trace.db.old"
            if ran and "runs unrecorded" not in done.stderr:
                # The next command takes over what a failed one has left in the spool.
                if spool.exists():
                    self.assertEqual(self.start(folder, GPUMEM, "report").returncode, 0)
                self.assert_replaced(folder)
                self.assertEqual(rows_of(folder / "trace.db", rows), expected)
                return
            if not ran:
                # It holds no events, and the next recording clears it.
                shutil.rmtree(spool, ignore_errors=True)
            elif "from an earlier run" not in done.stderr:
                self.assertFalse((folder / "trace.db").exists())
                older.rename(folder / "trace.db")
            self.assert_holds(folder)

        command = ["sh", "-c", '"$@"; : > finished', "-", *map(str, job)]
        self.sweep(["record", "--", *command], lambda folder: rows_of(folder / "trace.db", rows), check, choose)


class Allocations(Sweep, LabelsCase):
    LIBRARY = str(BUILD / "tests" / "libfailing_heap.so")

    def list_faults(self, folder, arguments):
        letters = self.folder / "letters"
        done = self.start(folder, GPUMEM, *arguments, LD_PRELOAD=self.LIBRARY, ALLOCATIONS=str(letters))
        self.assertEqual(done.returncode, 0, done.stderr)
        return [n for n, letter in enumerate(letters.read_text(), 1) if letter == "G" or n % STRIDE == 0]

    def run_with(self, fault, folder, arguments):
        return self.start(folder, GPUMEM, *arguments, LD_PRELOAD=self.LIBRARY, FAIL_ALLOCATION=str(fault))


@unittest.skipUnless(shutil.which("strace"), "needs strace")
class Writes(Sweep, LabelsCase):
    def list_faults(self, folder, arguments):
        """Each call fails once, and again with all later ones of its kind, as on a disk that stays full."""
        calls = self.folder / "calls"
        done = self.start(folder, "strace", "-o", calls, f"--trace={WRITES}", GPUMEM, *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        counts = collections.Counter(re.findall(r"^(\w+)\(", calls.read_text(), re.MULTILINE))
        return [
            f"{call}:error=ENOSPC:when={n}{later}"
            for call in counts
            for n in range(1, counts[call] + 1)
            for later in ("", "+")
        ]

    def run_with(self, fault, folder, arguments):
        return self.start(folder, "strace", "-o", os.devnull, f"--inject={fault}", GPUMEM, *arguments)


if __name__ == "__main__":
    main()
