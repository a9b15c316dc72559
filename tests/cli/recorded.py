"""The base of the tests that run on the stand-in driver."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time

from support import BUILD, GPUMEM, ROOT, Case

STANDIN = BUILD / "tests" / "standin"
CHURN = BUILD / "tests" / "churn"


def finished_in(folder):
    """How many requests `churn` has finished there."""
    path = folder / "finished"
    return int.from_bytes(path.read_bytes(), sys.byteorder) if path.exists() else 0


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)


class StandinCase(Case):
    def setUp(self):
        super().setUp()
        packages = self.folder / "site-packages"
        shutil.copytree(ROOT / "tests" / "programs", packages)
        # In a framework's folder, so that reports look past it to the test's own lines.
        framework = packages / "cupyx"
        framework.mkdir()
        shutil.move(packages / "standin.py", framework)
        self.env["PYTHONPATH"] = f"{packages}{os.pathsep}{framework}"
        self.env["STANDIN"] = str(STANDIN)
        self.env["LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [str(STANDIN / "driver"), self.env.get("LD_LIBRARY_PATH")])
        )

    def program(self, source, name="job.py", python=sys.executable):
        """Writes a Python program, whose line 1 is the source's first, and returns the command that runs it."""
        (self.folder / name).write_text("from standin import *; " + textwrap.dedent(source).lstrip("\n"))
        runtime = self.env.get("GPUMEM_SANITIZER_RUNTIME")
        preload = ["env", f"LD_PRELOAD={runtime} libstdc++.so.6", "ASAN_OPTIONS=detect_leaks=0"] if runtime else []
        return [*preload, str(python), name]

    def record_source(self, source, **options):
        return self.record(*self.program(source), **options)

    def start_recording(self, *arguments, cwd=None, **options):
        """Runs `gpumem record` in a process group of its own, which ends with the test."""
        recording = subprocess.Popen(
            [GPUMEM, "record", *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )

        def end():
            if not recording.stdout.closed:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(recording.pid, signal.SIGKILL)
                recording.communicate()

        self.addCleanup(end)
        return recording
