"""The base of the tests of `export`."""

import csv
import io

from histories import SNAPSHOTS
from outputs import OutputCase
from support import DATA

FORMATS = ("perfetto", "snapshot", "csv", "reproducer", "trace")
FIGURES = ("requests", "peak_requested_bytes", "peak_reserved_bytes", "final_requested_bytes", "final_reserved_bytes")
TRACES = sorted(path.name.split(".")[0] for path in (DATA / "traces").glob("*.db.xz"))


class ExportCase(OutputCase):
    def export(self, form, *arguments):
        self.gpumem("export", *arguments, f"--format={form}", "-o", "out")
        return (self.folder / "out").read_bytes()

    def figures(self, *arguments):
        report = self.report(*arguments)
        return {key: report[key] for key in FIGURES}

    def pool_figures(self, *arguments):
        """Two pools of one GPU become two devices in a snapshot, so only each pool's own figures stay."""
        return sorted([pool[key] for key in FIGURES] for pool in self.report(*arguments)["pools"])

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.export("csv").decode(), newline=""), strict=True))

    def import_trimmed(self):
        """Returns the figures of the whole trace."""
        self.gpumem("import", SNAPSHOTS / "gpt2_varlen.native.pickle.xz")
        whole = self.figures()
        self.trim()
        return whole
