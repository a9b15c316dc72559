"""PyTorch's own viewer reads an exported snapshot. It needs PyTorch, or GPUMEM_MEMORY_VIZ naming its _memory_viz.py."""

import importlib.util
import os
import pickle
import runpy
import unittest
from pathlib import Path

from support import DATA, ROOT, Case, main

TORCH = importlib.util.find_spec("torch")
VIEWER = os.environ.get("GPUMEM_MEMORY_VIZ") or (TORCH and Path(TORCH.origin).parent / "cuda" / "_memory_viz.py")


@unittest.skipUnless(VIEWER, "needs PyTorch, as a machine with a GPU has it")
class Viewer(Case):
    def test_reads_each_kind_of_trace(self):
        viewer = runpy.run_path(str(VIEWER))
        stored = ("gpt2_capped", "cuda_graphs", "every_library", "cupy_retries_a_plan", "bad_index")
        for trace in (
            ROOT / "samples" / "train.db",
            DATA / "snapshots" / "gpt2_capped.expandable.pickle.xz",
            *(DATA / "traces" / f"{name}.db.xz" for name in stored),
        ):
            with self.subTest(trace.name):
                self.gpumem("export", trace, "--format=snapshot", "-o", "out.pickle")
                snapshot, report = pickle.loads((self.folder / "out.pickle").read_bytes()), self.report(trace)
                summary = viewer["segsum"](snapshot)
                self.assertIn(f"total_reserved: {viewer['Bytes'](report['final_reserved_bytes'])}\n", summary)
                history = viewer["trace"](snapshot).splitlines()
                self.assertEqual(sum(line.endswith("]") for line in history), report["requests"])
                self.assertEqual([line for line in history if " = MEM[" in line and "expandable" not in trace.name], [])
                for flames in ("memory", "segments"):
                    stacks = viewer[flames](snapshot, format_flamegraph=str.splitlines)
                    self.assertEqual(sum(int(stack.split()[-1]) for stack in stacks), report["final_reserved_bytes"])
                for plot in ("trace_plot", "segment_plot"):
                    self.assertIn("add_local_files", viewer[plot](snapshot))


if __name__ == "__main__":
    main()
