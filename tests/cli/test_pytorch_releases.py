"""The adapter against real PyTorch libraries, over the stand-in driver.

GPUMEM_PYTORCHES lists folders, each from `pip install --target FOLDER torch==VERSION`, separated by colons.
"""

import json
import os
import unittest
from pathlib import Path

from pytorch_rules import Rules
from recorded import STANDIN, StandinCase
from support import MIB, main

FOLDERS = list(filter(None, os.environ.get("GPUMEM_PYTORCHES", "").split(":")))
JOB = """
    import json, random, torch
    random.seed(1)
    torch.cuda.set_per_process_memory_fraction(0.5)
    kept = []
    for step in range(600):
        kept.append(torch.empty(random.randrange(1, 2 ** random.randrange(1, 28)), dtype=torch.uint8, device="cuda"))
        if len(kept) > 40:
            kept.pop(random.randrange(40))
        if step == 300:
            torch.cuda.empty_cache()
    try:
        torch.empty(2**35, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        print(json.dumps({"version": torch.__version__, **torch.cuda.memory_stats()}))
"""
# The stand-in runs no kernel, so the layers only make tensors.
MODEL = """
    import functools, torch; from torch import nn
    empty = functools.partial(torch.empty, device="cuda")
    class Step(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(x, weight)
            return empty(x.shape)
        @staticmethod
        def backward(context, _):
            return tuple(empty(each.shape) for each in context.saved_tensors)
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(empty(512, 1024, dtype=torch.float32))
        def forward(self, x):
            return Step.apply(x, self.weight)
    model, outputs, rows = nn.Sequential(Layer(), Layer(), Layer()), [], []
    model(empty(1024, 256)).backward(empty(1024, 256))
    for _ in range(10):
        outputs.append(model(empty(1024, 256)))
        rows.append(empty(1024, 1024, dtype=torch.bfloat16)[0])
    empty(2**20, 2**20)
"""


def release_in(folder):
    (record,) = Path(folder).glob("torch-*.dist-info")
    return tuple(map(int, record.name[len("torch-") :].split(".")[:2]))


@unittest.skipUnless(FOLDERS, "needs GPU builds of PyTorch, in GPUMEM_PYTORCHES")
class Releases(Rules, StandinCase):
    def releases(self):
        return {folder: release_in(folder) for folder in FOLDERS}

    def run_release(self, folder, source, config="max_split_size_mb:64", env=None, flags=(), **options):
        settings = {
            "PYTHONPATH": f"{self.env['PYTHONPATH']}:{folder}",
            "PYTORCH_CUDA_ALLOC_CONF": config,
            "GPUMEM_CUPTI": str(STANDIN / "driver" / "libcupti.so.13"),
            **(env or {}),
        }
        preload = f"LD_PRELOAD={STANDIN}/driver/libruntime.so"
        return self.gpumem("record", *flags, "--", "env", preload, *self.program(source), env=settings, **options)

    def test_each_release_gets_labels_and_holders(self):
        for folder in FOLDERS:
            with self.subTest(folder):
                done = self.run_release(folder, MODEL, status=1)
                if "as the blocks that they got" in done.stderr:
                    continue
                self.assertNotIn("gpumem: warning", done.stderr)
                report = self.report()
                report["roles"]["activation"] += report["roles"].pop("input")
                self.assertEqual(
                    {role: size / MIB for role, size in report["roles"].items() if size},
                    {"parameter": 6, "gradient": 6, "activation": 30, "other": 30},
                )
                self.assertEqual(
                    [(each["name"], each["kind"], each["bytes"] / MIB) for each in report["holders"][:3]],
                    [("outputs[].grad_fn", "graph", 30), ("rows[]", "view", 20), ("outputs[]", "variable", 10)],
                )
                self.assertEqual(
                    self.query(
                        "SELECT module_path, operator, shape, dtype, backward FROM tensors "
                        "WHERE tensor_name = 'model.1.weight.grad'"
                    ),
                    [("model.1", "empty", "[512, 1024]", "float32", 1)],
                )

    def test_each_release_is_flushed_for_a_starved_call(self):
        source = """
            import torch
            empty = lambda size: torch.empty(size, dtype=torch.uint8, device="cuda")
            empty(1); empty(free_bytes() - 24 * MIB)
            print(bool(alloc(64 * MIB)))
            empty(4096 * MIB); print(empty(15900 * MIB).numel() // MIB)
        """
        for folder in FOLDERS:
            with self.subTest(folder):
                self.env["STANDIN_MACHINE"] = str(self.folder / f"machine{FOLDERS.index(folder)}")
                done = self.run_release(folder, source, flags=["--rescue"])
                self.assertEqual(done.stdout.split(), ["True", "15900"])
                self.assertRegex(done.stderr, "PyTorch's pool released .*\n.*gave up its reserve")
                self.assertEqual(self.replay()["outcome"], "ok")

    def test_each_release_matches_its_own_statistics(self):
        for folder in FOLDERS:
            with self.subTest(folder):
                done = self.run_release(folder, JOB)
                theirs, report = json.loads(done.stdout), self.report()
                falls_back = theirs["version"].startswith("2.1.")
                self.assertEqual("as the blocks that they got" in done.stderr, falls_back, done.stderr)
                in_use = theirs["allocated_bytes.all.peak" if falls_back else "requested_bytes.all.peak"]
                self.assertEqual(
                    (report["requests"], report["peak_requested_bytes"], report["peak_reserved_bytes"]),
                    (600, in_use, theirs["reserved_bytes.all.peak"]),
                )
                self.assertEqual(report["pools"][0]["config"], "max_split_size_mb:64")
                self.finding("oversized-request", "error", "job.py:12")
                self.assertEqual(self.replay(status=1)["peak_reserved_bytes"], theirs["reserved_bytes.all.peak"])


if __name__ == "__main__":
    main()
