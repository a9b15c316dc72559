"""Under `record`, each pytest test is a phase, which reports rank and baselines hold."""

import importlib.util
import json
import re
import tempfile
import unittest

from recorded import StandinCase
from support import MIB, line_of, main

SUITE = """
import functools, os, pytest
from standin import MIB, Torch

KEPT = []

def knob(name, default):
    return int(os.environ.get(name, default)) * MIB

@functools.cache
def gpu():
    torch = Torch(); torch.init()
    return torch

def use(size):
    gpu().free(gpu().empty(size), 0)

@pytest.fixture(scope="module")
def model():
    weights = gpu().empty(100 * MIB)
    yield
    gpu().free(weights, 0)

def test_without_a_gpu():
    pass

def test_small(model):
    use(knob("SMALL", 10))

def test_leaks():
    use(30 * MIB)
    KEPT.append(gpu().empty(knob("LEAK", 20)))

@pytest.mark.parametrize("size", [300, 200])
def test_large(size):
    use(size * MIB)

@pytest.mark.xfail
def test_fails():
    use(MIB)
    raise ValueError
"""
RUNS_OUT = """
def test_too_large():
    assert gpu().empty(2**40) > 0

def test_many():
    for _ in range(30):
        use(MIB); use(2 * MIB)

def test_is_refused():
    assert gpu().empty(2**41) < 0
"""
EXPECTED = [
    ("test_suite.py::test_large[300]", 300, 0, 0),
    ("test_suite.py::test_large[200]", 200, 0, 0),
    ("fixture model of test_suite.py", 100, 100, 0),
    ("test_suite.py::test_leaks", 30, 20, 20),
    ("test_suite.py::test_small", 10, 0, 0),
    ("test_suite.py::test_fails", 1, 0, 0),
]


@unittest.skipUnless(importlib.util.find_spec("xdist"), "needs pytest and pytest-xdist")
class Suite(StandinCase):
    @classmethod
    def setUpClass(cls):
        """Compiling pytest takes longer than running it."""
        caches = tempfile.TemporaryDirectory()
        cls.addClassCleanup(caches.cleanup)
        cls.caches = caches.name

    def setUp(self):
        super().setUp()
        (self.folder / "test_suite.py").write_text(SUITE)
        site = importlib.util.find_spec("pytest").submodule_search_locations[0] + "/.."
        self.env["PYTHONPATH"] += f":{site}"
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.env["PYTHONPYCACHEPREFIX"] = self.caches
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def pytest(self, *options, status=0, **env):
        *python, _ = self.program("")
        return self.record(*python, "-m", "pytest", "-q", "-Werror", "test_suite.py", *options, status=status, env=env)

    def ranking(self):
        keys = ("peak_bytes", "left_bytes", "kept_bytes")
        return [(test["name"], *(test[key] // MIB for key in keys)) for test in self.report()["tests"]]

    def check(self, *options, status):
        done = self.gpumem("report", "--baseline=old.json", "--format=json", *options, status=status)
        return {check["check"]: check for check in json.loads(done.stdout)["checks"]}

    def test_the_ranking_and_the_baseline(self):
        self.pytest()
        self.assertEqual(self.ranking(), EXPECTED)
        self.assertEqual(self.report()["ranks"][0]["peak_phase"], EXPECTED[0][0])
        place = f"test_suite.py:{line_of(self.folder / 'test_suite.py', 'KEPT.append')}"
        text = re.sub(" +", " ", self.gpumem("report").stdout)
        self.assertIn("peak test\n 300 MiB test_suite.py::test_large[300]\n", text)
        self.assertIn(f" 20 MiB 20 MiB test_suite.py::test_leaks {place}\n", text)
        self.gpumem("report", "--format=json", "-o", "old.json")
        self.assertIn("of 6 in both", self.check(status=0)["baseline-tests"]["summary"])

        self.pytest(SMALL="50", LEAK="25")
        check = self.check("--max-growth=10%", status=1)
        self.assertEqual(check["baseline"]["outcome"], "passed")
        self.assertEqual(
            [check["baseline-tests"]["summary"], *check["baseline-tests"]["remarks"]],
            [
                "the peak of test_suite.py::test_small grew by 40 MiB, from 10 MiB to 50 MiB",
                f"test_suite.py::test_leaks leaves 5 MiB more behind, from 20 MiB to 25 MiB, most of it from {place}",
            ],
        )
        self.check("--max-growth=64MiB", status=0)

    def test_workers(self):
        self.pytest("-p", "xdist", "-n2")
        peaks = [test[:2] for test in self.ranking() if test[1]]
        self.assertEqual(peaks, [test[:2] for test in EXPECTED])

    def test_a_tests_outcome_decides_whether_its_failure_is_the_verdict(self):
        (self.folder / "test_suite.py").write_text(SUITE + RUNS_OUT)
        log = self.pytest("-k", "too_large or many or refused", status=1).stderr
        self.assertRegex(log, r"gpumem: error: .* 1 TiB .*; it failed in test_suite.py::test_too_large \[")
        self.assertNotIn("gpumem: error", self.pytest("-k", "refused").stderr)
        self.finding("caught-oom", "note")

    def test_it_can_be_left_out(self):
        self.pytest("-p", "no:gpumem")
        self.assertEqual(self.ranking(), [])

    def test_tests_that_need_no_gpu_leave_no_events(self):
        self.assertIn("never used CUDA", self.pytest("-k", "without").stderr)


if __name__ == "__main__":
    main()
