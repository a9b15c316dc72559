"""Builds small PyTorch snapshots, and reads real ones."""

import lzma
import pickle

from support import DATA, MIB, Case

SNAPSHOTS = DATA / "snapshots"
BASE = 0x7F00_0000_0000


def load(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


def entry(action, at_mib, mib, stream=0, **more):
    return {"action": action, "addr": BASE + int(at_mib * MIB), "size": int(mib * MIB), "stream": stream, **more}


def fresh(at_mib, mib, **more):
    """A request that gets a segment of its own."""
    return [entry("segment_alloc", at_mib, mib), entry("alloc", at_mib, mib, **more)]


def freed(at_mib, mib):
    return [entry("free_requested", at_mib, mib), entry("free_completed", at_mib, mib)]


def oom(mib, free_mib, **more):
    return [{"action": "oom", "size": mib * MIB, "device_free": free_mib * MIB, "stream": 0, **more}]


def frames(*places):
    return [{"filename": file, "line": line, "name": "f"} for file, line in places]


class SnapshotCase(Case):
    def import_snapshot(self, snapshot, **options):
        (self.folder / "snapshot.pickle").write_bytes(pickle.dumps(snapshot, **options))
        return self.gpumem("import", "snapshot.pickle")

    def import_history(self, *histories):
        return self.import_snapshot({"segments": [], "device_traces": list(histories)})

    def import_named(self, name):
        return self.gpumem("import", SNAPSHOTS / f"{name}.pickle.xz")

    def count(self, event):
        return self.query("SELECT count(*) FROM events WHERE type = ?", event)[0][0]
