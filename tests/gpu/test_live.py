"""What a job's log is told while it runs, and pytest's tests, with the real PyTorch."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from causes import FOLDER, ROWS
from gpu import GpuCase, needs
from support import GPUMEM, MIB, main

SUITE = """
import pytest, torch

RESULTS = []

@pytest.fixture(scope="session")
def model():
    return torch.nn.Linear(4096, 4096, bias=False).cuda()

@pytest.mark.parametrize("rows", [1024, 8192])
def test_forward(model, rows):
    with torch.no_grad():
        model(torch.ones(rows, 4096, device="cuda"))

def test_keeps():
    RESULTS.append(torch.ones(2**22, device="cuda"))

def test_nothing():
    pass
"""


@needs("torch")
class Log(GpuCase):
    def setUp(self):
        super().setUp()
        shutil.copytree(FOLDER, self.folder, dirs_exist_ok=True)
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.env['PATH']}"
        self.env["OMP_NUM_THREADS"] = "1"

    def log_of(self, command, status):
        """Each line of the log with its time."""
        with subprocess.Popen(
            [GPUMEM, "record", "--", *shlex.split(command)],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as recording:
            log = [(time.monotonic(), line) for line in recording.stdout]
        self.assertEqual(recording.returncode, status, log)
        return log

    def test_a_slow_leak_is_warned_of_in_time(self):
        cases, kept = self.folder / "cases.py", "features.append(hidden[:, 0])"
        slowed = f"{kept}; print('step', flush=True); __import__('time').sleep(1.15)"
        cases.write_text(cases.read_text().replace(kept, slowed))
        log = self.log_of(ROWS["view_keeps_base"]["command"], status=1)
        steps = [at for at, line in log if line == "step\n"]
        (failed,) = (at for at, line in log if line.startswith("torch.OutOfMemoryError"))
        ((warned, warning),) = (entry for entry in log if entry[1].startswith("gpumem: warning"))
        print(f"warned after {warned - steps[0]:.1f} s, with {failed - warned:.1f} s left: {warning}")
        self.assertGreater(failed - steps[0], 55)
        self.assertLess(warned - steps[0], failed - warned)
        self.assertRegex(warning, r"cases.py:\d+ keeps .* held by features\[\]")
        self.assertAlmostEqual(
            int(re.search(r"full in about (\d+) seconds", warning)[1]) / (failed - warned), 1, delta=0.2
        )
        self.assertRegex(log[-3][1], "^gpumem: error: a leak filled the GPU")

    def assert_untroubled(self, command):
        with self.subTest(command):
            said = [line for _, line in self.log_of(command, status=0) if "gpumem: " in line]
            self.assertEqual([line for line in said if "gpumem: wrote" not in line], [])

    @needs("transformers")
    def test_healthy_jobs_get_no_warning(self):
        for name in (
            "server_evicts",
            "healthy_generate",
            "healthy_features",
            "healthy_batch_finder",
            "healthy_deep_step",
        ):
            self.assert_untroubled(ROWS[name]["command"])

    def test_slow_results_get_none(self):
        cases, kept = self.folder / "cases.py", "features.append(hidden[:, 0].clone())"
        cases.write_text(cases.read_text().replace(kept, f"{kept}; __import__('time').sleep(0.6)"))
        self.assert_untroubled(ROWS["healthy_features"]["command"])

    @needs("transformers", "accelerate")
    def test_a_search_for_a_batch_size_gets_none(self):
        self.assert_untroubled(ROWS["trainer_finds_batch"]["command"].replace("--limit-gib=10", "--limit-gib=5"))


@needs("torch", "pytest")
class Pytest(GpuCase):
    def test_each_test_has_its_own_figures(self):
        (self.folder / "test_model.py").write_text(SUITE)
        self.record_python("-m", "pytest", "test_model.py")
        self.assertEqual(
            [(test["name"], test["peak_bytes"] // MIB, test["kept_bytes"] // MIB) for test in self.report()["tests"]],
            [
                ("test_model.py::test_forward[8192]", 256, 0),
                ("fixture model of test_model.py", 64, 0),
                ("test_model.py::test_forward[1024]", 32, 0),
                ("test_model.py::test_keeps", 16, 16),
                ("test_model.py::test_nothing", 0, 0),
            ],
        )
        self.assertEqual(self.findings(), [])


if __name__ == "__main__":
    main()
