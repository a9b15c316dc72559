"""The adapter against real PyTorch libraries, over the stand-in driver.

GPUMEM_PYTORCHES lists folders, each from `pip install --target FOLDER torch==VERSION`, separated by colons.
"""

import json
import os
import unittest
from pathlib import Path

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
# Under a limit that is tight enough for retries.
CHURN = """
    import contextlib, json, random, torch
    random.seed(2)
    torch.cuda.set_per_process_memory_fraction(0.04)
    kept = []
    def churn(steps):
        for step in range(steps):
            with contextlib.suppress(torch.cuda.OutOfMemoryError):
                size = random.randrange(1, 2 ** random.randrange(19, 28))
                kept.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            if len(kept) > 14:
                kept.pop(random.randrange(14))
    {body}
    print(json.dumps(torch.cuda.memory_stats()))
"""
MEM_POOLS = (
    "churn(100); pools = torch.cuda.MemPool(), torch.cuda.MemPool(no_split=True); "
    "[torch.cuda.use_mem_pool(pool)(churn)(40) for pool in pools]; kept.clear(); del pools; churn(50)"
)
# Each with the first release that takes it.
SETTINGS = {
    "roundup_power2_divisions:[4:1,16:2,32:16,>:1]": (2, 2),
    "roundup_power2_divisions:[>:4]": (2, 2),
    "max_split_size_mb:40,garbage_collection_threshold:0.5": (2, 2),
    "max_split_size_mb:64,large_segment_size_mb:64": (2, 11),
    "max_split_size_mb:32,max_non_split_rounding_mb:80,large_segment_size_mb:12": (2, 11),
    "expandable_segments:True,large_segment_size_mb:12": (2, 16),
    "expandable_segments:True,expandable_segments_reserve:0.15G": (2, 16),
}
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
class Releases(StandinCase):
    def run_release(self, folder, source, config="max_split_size_mb:64", env=None, **options):
        settings = {
            "PYTHONPATH": f"{self.env['PYTHONPATH']}:{folder}",
            "PYTORCH_CUDA_ALLOC_CONF": config,
            "GPUMEM_CUPTI": str(STANDIN / "driver" / "libcupti.so.13"),
            **(env or {}),
        }
        preload = f"LD_PRELOAD={STANDIN}/driver/libruntime.so"
        return self.record("env", preload, *self.program(source), env=settings, **options)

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
                self.finding("out-of-capacity", "error", "job.py:12")
                self.assertEqual(self.replay(status=1)["peak_reserved_bytes"], theirs["reserved_bytes.all.peak"])

    def assert_replay_repeats(self, folder, body, config):
        theirs = json.loads(self.run_release(folder, CHURN.format(body=body), config).stdout)
        replay = self.replay(status=None)
        self.assertTrue(replay["repeats_recording"])
        self.assertEqual(replay["peak_reserved_bytes"], theirs["reserved_bytes.all.peak"])
        self.assertEqual([each for each in replay["warnings"] if "setting" in each], [])

    def test_the_model_repeats_each_setting(self):
        for folder in FOLDERS:
            for config, since in SETTINGS.items():
                if release_in(folder) >= since:
                    with self.subTest(folder=folder, config=config):
                        self.assert_replay_repeats(folder, "churn(400)", config)

    def test_the_model_repeats_mem_pools(self):
        for folder in FOLDERS:
            if release_in(folder) >= (2, 11):
                with self.subTest(folder):
                    self.assert_replay_repeats(folder, MEM_POOLS, "")

    def test_no_way_around_the_cache_loses_a_request(self):
        source = """
            import torch
            kept = [torch.empty(1000, dtype=torch.uint8, device="cuda")]
            getattr(torch.cuda.memory, "caching_allocator_enable", bool)(False)
            kept.append(torch.empty(3000, dtype=torch.uint8, device="cuda"))
        """
        for folder in FOLDERS:
            for value in ("false", "1"):
                with self.subTest(folder=folder, value=value):
                    self.run_release(folder, source, env={"PYTORCH_NO_CUDA_MEMORY_CACHING": value})
                    lines = self.query("SELECT line FROM lifetimes WHERE size IN (1000, 3000)")
                    self.assertEqual(lines, [(2,), (4,)])


if __name__ == "__main__":
    main()
