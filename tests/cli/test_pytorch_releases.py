"""The adapter against real PyTorch libraries, over the stand-in driver.

GPUMEM_PYTORCHES lists folders, each from `pip install --target FOLDER torch==VERSION`, separated by colons.
"""

import json
import os
import unittest

from recorded import STANDIN, StandinCase
from support import main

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


@unittest.skipUnless(FOLDERS, "needs GPU builds of PyTorch, in GPUMEM_PYTORCHES")
class Releases(StandinCase):
    def test_each_release_matches_its_own_statistics(self):
        for folder in FOLDERS:
            with self.subTest(folder):
                settings = {
                    "PYTHONPATH": f"{self.env['PYTHONPATH']}:{folder}",
                    "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64",
                    "GPUMEM_CUPTI": str(STANDIN / "driver" / "libcupti.so.13"),
                }
                preload = f"LD_PRELOAD={STANDIN}/driver/libruntime.so"
                done = self.record("env", preload, *self.program(JOB), env=settings)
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


if __name__ == "__main__":
    main()
