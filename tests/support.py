"""What the command-line tests and the GPU tests share. GPUMEM names the program under test."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

MIB = 2**20
GIB = 2**30
ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
BUILD = Path(os.environ.get("GPUMEM_BUILD", ROOT / "build"))
GPUMEM = os.environ.get("GPUMEM", str(BUILD / "gpumem"))
# Other people's snapshots, which are no part of the project. Their tests skip without them.
REFERENCE = Path(os.environ.get("GPUMEM_REFERENCE", ROOT.parent / "shared"))
SKIPPED = 77


def line_of(path, marker):
    """The number of the one line that holds the marker."""
    (number,) = (n for n, line in enumerate(Path(path).read_text().splitlines(), 1) if marker in line)
    return number


class Case(unittest.TestCase):
    """Runs gpumem in a folder of its own."""

    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.env = {k: v for k, v in os.environ.items() if not k.endswith("ALLOC_CONF")}

    def run_program(self, *command, status=0, env=None, timeout=300, **options):
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env={**self.env, **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
            **options,
        )
        if status is not None:
            self.assertEqual(done.returncode, status, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return done

    def gpumem(self, *arguments, **options):
        return self.run_program(GPUMEM, *arguments, **options)

    def record(self, *command, **options):
        return self.gpumem("record", "--", *command, **options)

    def report(self, *arguments):
        return json.loads(self.gpumem("report", "--format=json", "--verbose", *arguments).stdout)

    def replay(self, *arguments, device="sim", **options):
        return json.loads(self.gpumem("replay", "--format=json", f"--device={device}", *arguments, **options).stdout)

    def query(self, sql, *values, trace="trace.db"):
        with contextlib.closing(sqlite3.connect(self.folder / trace)) as database, database:
            return database.execute(sql, values).fetchall()

    def findings(self, *arguments):
        """The findings that are more than notes, as (kind, severity)."""
        return [(f["kind"], f["severity"]) for f in self.report(*arguments)["findings"] if f["severity"] != "note"]

    def finding(self, kind, severity, *says):
        """The one finding of this kind, which says each of these things."""
        findings = self.report()["findings"]
        matching = [finding for finding in findings if finding["kind"] == kind]
        self.assertEqual([finding["severity"] for finding in matching], [severity], findings)
        for text in says:
            self.assertIn(text, matching[0]["summary"])
        return matching[0]

    def owners(self, *arguments):
        """The first ledger, as bytes by owner."""
        owners = self.report(*arguments)["ledgers"][0]["owners"]
        return {owner["name"] or owner["owner"]: owner["bytes"] for owner in owners if owner["bytes"]}

    def assert_refused(self, *arguments, says, status=2, **options):
        done = self.gpumem(*arguments, status=status, **options)
        self.assertIn(says, done.stderr)
        self.assertEqual(done.stdout, "")

    def assert_sample_recorded(self, program):
        """The trace has just the allocations that samples/allocations.c prints, each whole."""
        printed = [
            (kind, int(at), int(size)) for kind, at, size in map(str.split, self.record(program).stdout.splitlines())
        ]
        self.assertEqual(len({kind for kind, _, _ in printed}), 12)
        memory = "FROM driver_allocations WHERE size > 0"
        self.assertCountEqual(self.query(f"SELECT kind, address, size {memory}"), printed)
        whole = "complete_event AND pid AND thread AND gpu = 0 AND time_us AND file LIKE '%/allocations.c'"
        self.assertEqual(self.query(f"SELECT * {memory} AND NOT coalesce({whole}, 0)"), [])
        self.assertEqual(self.query(f"SELECT count(DISTINCT pid), count(DISTINCT stream) {memory}"), [(2, 2)])
        source = ROOT / "samples" / "allocations.c"
        self.assertEqual(
            self.query("SELECT call, size, status_name, recovered, line, function FROM failures"),
            [("cuMemAlloc", 2**40, "CUDA_ERROR_OUT_OF_MEMORY", 1, line_of(source, "&too_much, size"), "linear_memory")],
        )
        self.assertTrue(self.report()["complete"])


def main():
    """Runs the calling file's tests, and tells CTest where all of them were skipped."""
    result = unittest.main(module="__main__", exit=False).result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(SKIPPED if len(result.skipped) >= result.testsRun else 0)
