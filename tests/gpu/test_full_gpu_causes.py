"""Programs with known causes get the right verdict, and the fix that a report gives makes the job finish."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from causes import CHECKPOINTING_SAVES, FOLDER, ROWS, assert_verdict
from gpu import WORKLOADS, GpuCase, needs, needs_toolkit
from support import GPUMEM, MIB, main

ENVIRONMENT = {
    "PYTHONPATH": str(WORKLOADS),
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}
SIDE_BY_SIDE = 14

# For each: which fix, a pattern for the words to take from it, and where they go in the command or in the source.
FIXES = [
    ("gpt2_capped", 0, r"export (\S+)", "command", "python3", r"env \1 python3"),
    ("logits_fragment", 0, r"export (\S+)", "command", "python3", r"env \1 python3"),
    ("jax_two_processes", 0, r"(XLA_\S+=false)", "command", "python3", r"env \1 python3"),
    ("trainer_too_large", 0, r"a batch of (\d+) in place", "command", "--limit", r"--batch=\1 --limit"),
    ("trainer_too_large", 1, r"gradient_checkpointing=True", "command", "--limit", "--checkpointing --limit"),
    ("trainer_too_large", -1, r"limit to ([\d.]+) GiB", "command", "--limit-gib=10", r"--limit-gib=\1"),
    ("trainer_evaluates", 0, r"eval_accumulation_steps=(\d+)", "command", "--limit", r"--eval-accumulation=\1 --limit"),
    ("graph_per_length", 0, r"multiple of (\d+)", "command", "compiled.py", r"compiled.py \1"),
    ("load_doubles", 0, r'(map_location="cpu")', "cases.py", "load(file.name)", r"load(file.name, \1)"),
    ("foreach_peak", 0, r"(foreach=False)", "cases.py", "AdamW(model.parameters())", r"AdamW(model.parameters(), \1)"),
    ("fft_plans", 0, r"(torch\S+max_size = \d+)", "cases.py", "clip = torch", r"\1; clip = torch"),
    (
        "long_batch",
        -1,
        r"(torch.cuda.set_per.*\))",
        "cases.py",
        "batch = torch.randn(48",
        r"\1; batch = torch.randn(48",
    ),
    (
        "one_long_document",
        -1,
        r"(torch.cuda.set_per.*\))",
        "more.py",
        "for step in range(30):",
        r"\1\n    for step in range(30):",
    ),
    *(
        (name, 0, "start with one", "command", name, f"{name} 1")
        for name in ("many_workers", "generate_at_once", "many_coroutines")
    ),
    ("view_keeps_base", 0, r"(\.clone\(\))", "cases.py", "append(hidden[:, 0])", r"append(hidden[:, 0]\1)"),
    ("loss_with_graph", 0, r"(\.detach\(\))", "cases.py", "total + loss", r"total + loss\1"),
]


def is_alone(command):
    return command.startswith("alone ")


def hold_ballast(case):
    """JAX leaves a quarter of the GPU, and on one of over 80 GiB that would be enough for its child."""
    from cupy.cuda import runtime

    spare = runtime.memGetInfo()[1] // 4 - 20 * 1024 * MIB
    if spare > 0:
        case.addClassCleanup(runtime.free, runtime.malloc(spare))


def record(trace, command, folder):
    """Returns the exit status and the report."""
    words = shlex.split(command.removeprefix("alone "))
    flags = [words.pop(0)] if words[0].startswith("--") else []
    with open(f"{trace}.log", "w") as log:
        recording = ["timeout", "-k", "3", "180", GPUMEM, "record", "-o", trace, *flags, "--", *words]
        done = subprocess.run(recording, cwd=folder, env=os.environ | ENVIRONMENT, stdout=log, stderr=log, check=False)
    report = subprocess.run([GPUMEM, "report", trace, "--format=json"], capture_output=True, text=True, check=True)
    return done.returncode, json.loads(report.stdout)


def record_all(jobs):
    """Takes a dictionary of record's arguments."""
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        shared = {name: pool.submit(record, *job) for name, job in jobs.items() if not is_alone(job[1])}
    return {name: shared[name].result() if name in shared else record(*job) for name, job in jobs.items()}


@needs("torch", "cupy", "jax", "transformers", "lightning", "torchvision", "torchmetrics")
@needs_toolkit
class Causes(GpuCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.scratch = Path(scratch.name)
        cls.traces = Path(os.environ.get("GPUMEM_KEEP", cls.scratch))
        shutil.copytree(WORKLOADS, cls.scratch / "workloads")
        programs = shutil.copytree(FOLDER, cls.scratch / "causes")
        hold_ballast(cls)
        cls.recorded = record_all(
            {
                name: (cls.traces / f"{name}.db", row["command"], programs)
                for name, row in ROWS.items()
                if row["command"]
            }
        )

    def first_finding(self, name):
        return self.recorded[name][1]["findings"][0]

    def test_verdicts(self):
        for name, (_, report) in self.recorded.items():
            with self.subTest(name):
                assert_verdict(self, report, ROWS[name], ROWS[name]["labelled_says"])

    def test_holders_name_the_variables(self):
        for name, variable in (
            ("cat_growth", "scores"),
            ("loss_with_graph", "total"),
            ("view_keeps_base", "features"),
            ("probe_then_leak", "seen"),
            ("short_leak", "outputs"),
            ("load_doubles", "checkpoint"),
            ("server_keeps", "sessions"),
        ):
            with self.subTest(name):
                self.assertIn(variable, " ".join(holder["name"] for holder in self.recorded[name][1]["holders"][:2]))

    def test_the_saving_from_checkpointing(self):
        saving = re.search(r"saves about ([\d.]+) GiB", self.first_finding("trainer_too_large")["fixes"][1])
        self.assertAlmostEqual(float(saving[1]) * 1024 * MIB / CHECKPOINTING_SAVES, 1, delta=0.15)

    def test_fixes_make_the_job_finish(self):
        jobs = {}
        for name, which, pattern, where, old, new in FIXES:
            with self.subTest(name, fix=which):
                fix = self.first_finding(name)["fixes"][which]
                self.assertRegex(fix, pattern)
                new = re.search(pattern, fix).expand(new)
                programs = shutil.copytree(FOLDER, self.scratch / f"{name}{which}")
                text = ROWS[name]["command"] if where == "command" else (programs / where).read_text()
                self.assertIn(old, text)
                if where != "command":
                    (programs / where).write_text(text.replace(old, new))
                command = text.replace(old, new) if where == "command" else ROWS[name]["command"]
                jobs[name, which] = self.traces / f"{name}.fix{which}.db", command, programs
        for job, (status, report) in record_all(jobs).items():
            with self.subTest(job):
                errors = [finding["summary"] for finding in report["findings"] if finding["severity"] == "error"]
                self.assertEqual((status, errors), (0, []))
                # What a job keeps on purpose may still be told of.
                left = sum(finding["bytes"] for finding in report["findings"] if finding["severity"] == "warning")
                self.assertLessEqual(left, self.first_finding(job[0])["bytes"] / 10)


if __name__ == "__main__":
    main()
