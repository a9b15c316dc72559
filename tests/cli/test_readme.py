"""Runs the commands of the README, the tutorial and the recipes: each indented line that starts with `gpumem` or
`$ gpumem`, in order, in one folder for each page.

The folder starts with the sample trace as trace.db, and with a PyTorch snapshot as snapshot.pickle.
- A command must exit 0, or as a comment at its end says: `# exits 1`.
- `record` runs a job on the stand-in driver in place of the command after `--`. Its trace is then replaced by the
  sample, which is a recording of samples/train.py, or in the tutorial by the stored recording of that step.
- `fit` gets such a job too.
- The indented lines below a `$ gpumem` line must be among what it prints. `...` stands for any text.
"""

import itertools
import lzma
import re
import shlex
import shutil
from pathlib import Path

from recorded import StandinCase
from support import DATA, GPUMEM, ROOT, main

SAMPLE = ROOT / "samples" / "train.db"
COMMAND = re.compile(r"^ {4,}(\$ )?(gpumem .*)\n(?(1)((?: {4,}(?![ $]).*\n|\n)*))", re.M)


class Readme(StandinCase):
    def setUp(self):
        super().setUp()
        self.env["PATH"] = f"{Path(GPUMEM).parent}:{self.env['PATH']}"
        shutil.copy(SAMPLE, self.folder / "trace.db")
        shutil.copy(DATA / "snapshots" / "cuda_graphs.expandable.pickle.xz", self.folder / "snapshot.pickle")
        for name, target in (("samples", ROOT / "samples"), ("tests", ROOT / "tests")):
            (self.folder / name).symlink_to(target)

    def run_record(self, line, trace):
        job = shlex.join(self.program("torch = Torch(); torch.init(); torch.empty(MIB)"))
        done = self.run_program("sh", "-c", f"{line.partition(' -- ')[0]} -- {job}")
        (self.folder / re.search(r"wrote (.*?): ", done.stderr)[1]).write_bytes(trace)

    def run_page(self, page, *recordings):
        traces = itertools.cycle(recordings or [SAMPLE.read_bytes()])
        commands = COMMAND.findall((ROOT / page).read_text().replace("\\\n", ""))
        self.assertLessEqual({"record", "report"}, {line.split()[1] for _, line, _ in commands})
        for _, line, shown in commands:
            with self.subTest(line):
                if line.startswith("gpumem record"):
                    self.run_record(line, next(traces))
                    continue
                if line.startswith("gpumem fit") and " -- " in line:
                    job = self.program("import sys; start(); alloc(int(sys.argv[1]) * 99 * MIB) or sys.exit(1)")
                    line = f"{line.partition(' -- ')[0]} -- {shlex.join([*job, '{}'])}"
                status = re.search(r"#.*exits (\d)", line)
                done = self.run_program("sh", "-c", line, status=int(status[1]) if status else 0)
                for expected in filter(None, map(str.strip, shown.splitlines())):
                    self.assertRegex(done.stdout + done.stderr, ".*".join(map(re.escape, expected.split("..."))))

    def test_the_readme(self):
        self.run_page("README.md")

    def test_the_tutorial(self):
        packed = (DATA / "labelled" / f"{name}.db.xz" for name in ("features", "features_fixed"))
        self.run_page("docs/tutorial.md", *(lzma.decompress(path.read_bytes()) for path in packed))

    def test_the_recipes(self):
        self.run_page("docs/recipes.md")


if __name__ == "__main__":
    main()
