"""The CI recipes: their own steps are run, with the wheel and the stand-in driver."""

import importlib.util
import unittest
from xml.etree import ElementTree

from installed import DEPS, InstalledCase
from support import BUILD, ROOT, Case, main

RECIPES = ROOT / "samples" / "ci"
ACTIONLINT = DEPS / "conda/bin/actionlint"


@unittest.skipUnless(ACTIONLINT.exists(), "needs actionlint, which scripts/setup conda takes from conda-forge")
class Syntax(Case):
    def test_github_actions(self):
        self.run_program(ACTIONLINT, RECIPES / "github-actions.yml")


@unittest.skipUnless(importlib.util.find_spec("yaml"), "needs pyyaml")
class Recipes(InstalledCase):
    def setUp(self):
        super().setUp()
        self.env["PATH"] = f"{self.make_venv()}/bin:{self.env['PATH']}"
        (self.folder / "requirements.txt").touch()

    def load(self, name):
        import yaml

        return yaml.safe_load((RECIPES / name).read_text())

    def assert_catches_growth(self, commands, variables):
        (wheel,) = BUILD.glob("gpumem-*.whl")
        env = {**variables, "GPUMEM_PACKAGE": str(wheel), "GITHUB_STEP_SUMMARY": "summary.md"}

        def run_with(mib, status):
            self.program(f"torch = Torch(); torch.init()\ntorch.empty({mib} * MIB)", name="train.py")
            self.run_program("bash", "-ec", "\n".join(commands), env=env, status=status)

        # The first run has no baseline, and leaves one among its artifacts.
        run_with(100, status=2)
        (self.folder / "gpumem/gpumem-baseline.json").rename(self.folder / "gpumem-baseline.json")
        run_with(100, status=0)
        run_with(400, status=1)
        self.assertIn("<html", (self.folder / "gpumem/report.html").read_text())

    def test_github_actions(self):
        job = self.load("github-actions.yml")["jobs"]["gpu-memory"]
        self.assert_catches_growth([step["run"] for step in job["steps"] if "run" in step], job["env"])
        self.assertIn("train.py:2", (self.folder / "summary.md").read_text())

    def test_gitlab(self):
        job = self.load("gitlab-ci.yml")["gpu-memory"]
        self.assert_catches_growth(job["before_script"] + job["script"], job["variables"])
        results = ElementTree.parse(self.folder / job["artifacts"]["reports"]["junit"])
        self.assertIn("train.py:2", "".join(results.find(".//failure").itertext()))


if __name__ == "__main__":
    main()
