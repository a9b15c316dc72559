"""The files that the installed PyTorch's own tools write, against its own statistics."""

import json

from gpu import WORKLOADS, GpuCase, needs
from support import main

LEAKED, TOO_MUCH = [("leak", "error")], [("out-of-capacity", "error")]
# Each file's findings. Its case in saved_files.py has the first part of its name.
PROFILES = {
    "whole.json.gz": [],
    "stacks.json": [],
    "troubled.json": [],
    "expandable.json": [],
    "scheduled/*.gz": [("leak", "warning")],
    "leak.json": LEAKED,
    "leak_no_stacks.json": LEAKED,
    "too_large.json": TOO_MUCH,
    "deep_fails.json.gz": TOO_MUCH,
    "deep_fails_stacks.json.gz": TOO_MUCH,
    "fragments.json": [("fragmentation", "error")],
}
SNAPSHOTS = ["appended.pickle", "appended.html", "skip-free_requested.pickle", "skip-oom.pickle"]
PARTIAL = {
    "threads.json": "threads that the profiler did not see",
    "skip-alloc.pickle": "skips the allocations",
    "skip-free_requested+free_completed.pickle": "skips the frees",
    "skip-free_completed.pickle": "skips free_completed",
    "skip-segment_alloc.pickle": "skips segment_alloc,",
    "skip-segment_free.pickle": "skips segment_free,",
    "skip-segment_alloc+segment_free.pickle": "skips segment_alloc and segment_free,",
}
OTHERS = {
    "plots.html": "profile_plot",
    "plots.raw.json.gz": "export_memory_timeline",
    "without_memory.json": "profile_memory=True",
}


def case_of(name):
    return name.split("/")[0].split(".")[0]


@needs("torch")
class Files(GpuCase):
    def check(self, name, kind):
        (path,) = self.folder.glob(name)
        stats, report = json.loads((self.folder / f"{case_of(name)}.stats").read_text()), self.report(path)
        self.assertEqual(
            [report[key] for key in ("requests", "peak_requested_bytes", "peak_reserved_bytes", "complete")],
            [stats["requests"], stats[f"{kind}_peak"], stats["reserved_peak"], True],
        )
        return path

    def test_each_is_read_rightly_or_says_what_it_lacks(self):
        cases = sorted({case_of(name) for name in (*PROFILES, *SNAPSHOTS, *PARTIAL, *OTHERS)})
        self.run_program(*self.python(WORKLOADS / "saved_files.py", *cases))
        for name, findings in PROFILES.items():
            with self.subTest(name):
                self.assertEqual(self.findings(self.check(name, "allocated")), findings)
        for name in SNAPSHOTS:
            with self.subTest(name):
                self.check(name, "requested")
        for name, says in PARTIAL.items():
            with self.subTest(name):
                self.assertIn(says, self.gpumem("report", name).stdout)
        for name, says in OTHERS.items():
            with self.subTest(name):
                self.assert_refused("report", name, says=says)


if __name__ == "__main__":
    main()
