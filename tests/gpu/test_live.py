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
from gpu import HERE, GpuCase, needs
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
RUNS_OUT = """
import pytest, torch

@pytest.fixture(scope="module")
def model():
    torch.cuda.set_per_process_memory_fraction(640 * 2**20 / torch.cuda.get_device_properties(0).total_memory)
    return torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4))).cuda()

def test_too_large(model):
    model(torch.ones(40000, 1024, device="cuda")).sum().backward()

@pytest.mark.parametrize("rows", range(1, 20))
def test_small(model, rows):
    model(torch.ones(rows, 1024, device="cuda")).sum().backward()

def test_is_refused():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**40, device="cuda")
"""
NOTEBOOK = """
import sys
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
results = [shell.run_cell(cell, store_history=True).success for cell in sys.argv[1:]]
sys.exit(not results[-1])
"""
FIRST_CELL = """
import torch
torch.cuda.set_per_process_memory_fraction(640 * 2**20 / torch.cuda.get_device_properties(0).total_memory)
net = torch.nn.Linear(1024, 1024).cuda()
def train():
    outputs = [net(torch.randn(16384, 1024, device="cuda")) for _ in range(4)]
    raise KeyboardInterrupt
net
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

    def assert_warned_and_then_judged(self, name):
        log = self.log_of(f"python3 {HERE}/live_jobs.py {name}", status=1)
        (failed,), (ended,) = ([at for at, line in log if line == word] for word in ("failed\n", "ended\n"))
        ((warned, warning),) = (entry for entry in log if entry[1].startswith("gpumem: warning"))
        told, verdict = next(entry for entry in log if entry[1].startswith("gpumem: error"))
        print(f"{failed - warned:.1f} s before the failure: {warning}")
        self.assertTrue(warned < failed < told < ended, log)
        for line in (warning, verdict):
            self.assertRegex(line, r"live_jobs.py:\d+ keeps .* held by seen")

    def test_an_uneven_leak(self):
        self.assert_warned_and_then_judged("hook_keeps_outputs")

    def test_a_tensor_that_grows(self):
        self.assert_warned_and_then_judged("joins_as_it_goes")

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

    def test_loading_and_varying_get_none(self):
        for name in ("loads_slowly", "inputs_get_longer", "fills_a_buffer"):
            self.assert_untroubled(f"python3 {HERE}/live_jobs.py {name}")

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

    def test_only_a_test_that_fails_gets_a_verdict(self):
        (self.folder / "test_model.py").write_text(RUNS_OUT)
        done = self.record_python("-m", "pytest", "test_model.py", status=1)
        self.assertRegex(
            done.stderr, r"gpumem: error: .*; it failed in test_model.py::test_too_large \[out-of-capacity"
        )
        self.assertNotIn("gpumem: error", self.record_python("-m", "pytest", "test_model.py", "-k", "not large").stderr)


@needs("torch", "IPython")
class Notebook(GpuCase):
    def assert_fix_works(self, cells, last, cause):
        self.record_python("-c", NOTEBOOK, FIRST_CELL, *cells, last, status=1)
        verdict = self.report()["findings"][0]
        self.assertEqual(verdict["kind"], "held-by-notebook")
        self.assertIn(cause, verdict["summary"])
        fix = verdict["fixes"][0].partition(": ")[2].partition(". From then on")[0]
        self.run_program(*self.python("-c", NOTEBOOK, FIRST_CELL, *cells, last, fix, last))

    def test_the_results_of_cells(self):
        cells = [f"net(torch.randn(16384, 1024, device='cuda')) # {number}" for number in range(5)]
        self.assert_fix_works(cells[:-1], cells[-1], "`Out`")

    def test_an_interrupted_cell(self):
        self.assert_fix_works(["train()"], "x = net(torch.randn(32768, 1024, device='cuda'))", "traceback")


if __name__ == "__main__":
    main()
