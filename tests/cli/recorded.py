"""The base of the tests that run on the stand-in driver."""

import os
import shutil
import sys
import textwrap

from support import BUILD, ROOT, Case

STANDIN = BUILD / "tests" / "standin"


class StandinCase(Case):
    def setUp(self):
        super().setUp()
        # As an installed package, so that reports look past it to the test's own lines.
        packages = self.folder / "site-packages"
        shutil.copytree(ROOT / "tests" / "programs", packages)
        self.env["PYTHONPATH"] = str(packages)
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
