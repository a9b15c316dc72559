"""The base of the tests of a package. `make test-packages` builds the packages and runs them."""

import json
import os
import pty
import signal
import subprocess
import sys

from recorded import StandinCase
from support import BUILD, GPUMEM, MIB, ROOT

VERSION = subprocess.check_output([GPUMEM, "--version"], text=True).split()[1]
ARCHIVE = BUILD / f"gpumem-{VERSION}-linux-x86_64.tar.gz"
DEPS = ROOT / "build" / "deps"


class InstalledCase(StandinCase):
    """gpumem is whichever one is on the PATH."""

    def gpumem(self, *arguments, **options):
        return self.run_program("gpumem", *arguments, **options)

    def use(self, prefix):
        self.env["PATH"] = f"{prefix}/bin{os.pathsep}{self.env['PATH']}"
        self.assertEqual(self.run_program("sh", "-c", "command -v gpumem").stdout, f"{prefix}/bin/gpumem\n")

    def unpack_archive(self):
        self.run_program("tar", "xf", ARCHIVE)
        return (self.folder / ARCHIVE.name.removesuffix(".tar.gz")).rename(self.folder / "moved here")

    def make_venv(self):
        self.run_program(sys.executable, "-m", "venv", "venv")
        return self.folder / "venv"

    def assert_watch_draws(self, trace):
        ours, theirs = pty.openpty()
        env = {**self.env, "TERM": "xterm", "LC_ALL": "C.UTF-8"}
        with subprocess.Popen(
            ["gpumem", "watch", trace], cwd=self.folder, env=env, stdin=theirs, stdout=theirs
        ) as watch:
            os.close(theirs)
            with open(ours, "r+b", buffering=0) as terminal:
                drawn = b""
                while b"q quit" not in drawn:
                    drawn += terminal.read(65536)
                terminal.write(b"q")
                self.assertEqual(watch.wait(60), 0)
        self.assertIn(b"Timeline", drawn)

    def assert_works(self, prefix):
        """The main job, with each part of the recorder; the sample; and the ending of a recorded command."""
        self.use(prefix)
        self.assertRegex(self.gpumem("doctor").stdout, r"ok +CUPTI")
        self.record_source("""
            import cupy; torch = Torch(); torch.init()
            torch.empty(12 * MIB); cupy.empty(2 * MIB); handle("cublasCreate_v2")
        """)
        self.assertEqual(self.query("SELECT size, line FROM requests"), [(12 * MIB, 2), (2 * MIB, 2)])
        self.assertIn("cublasCreate", json.dumps(self.query("SELECT call FROM sites")))
        self.assertTrue(self.report()["complete"])
        self.assertEqual(self.replay("--strategy=expandable")["outcome"], "ok")

        sample = prefix / "share/gpumem/samples/train.db"
        self.assertIn("train.py", self.gpumem("report", sample).stdout)
        self.assert_watch_draws(sample)
        self.assertIn(f"gpumem report {sample}", self.gpumem("doctor", env={"STANDIN_GPUS": "0"}, status=3).stdout)
        for file in ("share/man/man1/gpumem.1*", "share/bash-completion/completions/gpumem", "lib/cmake/gpumem/*"):
            self.assertTrue(list(prefix.glob(file)), file)

        self.record("sh", "-c", "exit 42", status=42)
        self.record("sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
        ignored = ("grep", "SigIgn", "/proc/self/status")
        self.assertEqual(self.record(*ignored).stdout, self.run_program(*ignored).stdout)
