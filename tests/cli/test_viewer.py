"""PyTorch's own viewer reads a snapshot: the one that `scripts/setup ci` fetches, and each in GPUMEM_PYTORCHES."""

import importlib.util
import os
import pickle
import runpy
import unittest

from support import DATA, ROOT, Case, main

FETCHED = importlib.util.find_spec("_memory_viz")
VIEWERS = [FETCHED.origin] if FETCHED else []
VIEWERS += [
    f"{folder}/torch/cuda/_memory_viz.py" for folder in os.environ.get("GPUMEM_PYTORCHES", "").split(":") if folder
]


@unittest.skipUnless(VIEWERS, "needs PyTorch's _memory_viz.py")
class Viewer(Case):
    def assert_reads(self, viewer, trace):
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

    def test_reads_each_kind_of_trace(self):
        stored = ("gpt2_capped", "cuda_graphs", "every_library", "cupy_retries_a_plan", "bad_index")
        traces = [DATA / "traces" / f"{name}.db.xz" for name in stored]
        traces += [ROOT / "samples" / "train.db", DATA / "snapshots" / "gpt2_capped.expandable.pickle.xz"]
        for path in VIEWERS:
            viewer = runpy.run_path(path)
            for trace in traces:
                with self.subTest(viewer=path, trace=trace.name):
                    self.assert_reads(viewer, trace)


if __name__ == "__main__":
    main()
