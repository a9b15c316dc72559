import gzip
import json
import lzma
import os
import pickle
import unittest

from histories import SNAPSHOTS, SnapshotCase, entry, frames, freed, fresh, load, oom
from support import GPUMEM, MIB, REFERENCE, main

PUBLIC = REFERENCE / "snapshots" / "public"


def reserved(snapshot):
    return sum(segment["total_size"] for segment in snapshot["segments"])


def zstd(data):
    """A frame of one raw block, which needs no compressor."""
    return b"\x28\xb5\x2f\xfd\x00\x38" + (len(data) << 3 | 1).to_bytes(3, "little") + data


class Shapes(SnapshotCase):
    def test_a_history_cut_anywhere_replays_exactly(self):
        for name in ("resnet_benchmark.native", "cuda_graphs.native", "side_stream.native", "gpt2_varlen.expandable"):
            snapshot = load(SNAPSHOTS / f"{name}.pickle.xz")
            (history,) = snapshot["device_traces"]
            for tenths in (1, 4, 7, 10):
                with self.subTest(name, tenths=tenths):
                    rest = history[len(history) * tenths // 10 :]
                    self.import_snapshot({**snapshot, "device_traces": [rest]})
                    replay = self.replay()
                    self.assertEqual(replay["requests"], sum(e["action"] == "alloc" for e in rest))
                    self.assertEqual(replay["final_reserved_bytes"], reserved(snapshot))
                    self.assertEqual(self.report()["final_reserved_bytes"], reserved(snapshot))
                    self.assertTrue(replay["repeats_recording"])
                    self.assertTrue(self.replay("--strategy=direct")["approximate"])

    def test_segments_alone(self):
        snapshot = load(SNAPSHOTS / "side_stream.stacks.pickle.xz")
        self.assertIn("no history", self.import_snapshot(snapshot["segments"]).stderr)
        report = self.report()
        self.assertEqual(report["peak_reserved_bytes"], reserved(snapshot))
        self.assertEqual(report["peak_requested_bytes"], sum(s["requested_size"] for s in snapshot["segments"]))

    def test_several_devices(self):
        self.import_history(fresh(0, 20), [], fresh(0, 30) + fresh(30, 40))
        report = self.report()
        self.assertEqual(
            [(p["gpu"], p["peak_reserved_bytes"]) for p in report["pools"]], [(2, 70 * MIB), (0, 20 * MIB)]
        )
        self.assertEqual((report["requests"], self.replay("--gpu=0")["requests"]), (3, 1))

    def test_every_protocol_and_gzip(self):
        snapshot = load(SNAPSHOTS / "cuda_graphs.native.pickle.xz")
        for protocol in range(2, 6):
            (self.folder / "packed").write_bytes(gzip.compress(pickle.dumps(snapshot, protocol)))
            self.gpumem("import", "packed")
            self.assertEqual(self.report()["peak_reserved_bytes"], 929_038_336)

    @unittest.skipUnless(PUBLIC.is_dir(), "needs GPUMEM_REFERENCE")
    def test_other_peoples_snapshots(self):
        for name in ("midrun_training", "old_state_only"):
            path = PUBLIC / f"{name}.pickle.xz"
            self.gpumem("import", path)
            for result in (self.report(), self.replay()):
                self.assertEqual(result["final_reserved_bytes"], reserved(load(path)))

    def test_objects_that_are_used_again(self):
        step = [
            *fresh(0, 20, frames=frames(("a.py", 7))),
            {"action": "snapshot"},
            *freed(0, 20),
            entry("segment_free", 0, 20),
        ]
        history = step * 300
        self.import_snapshot({"other": step, "segments": [], "device_traces": [history, tuple(step), history]})
        self.assertEqual(
            self.query("SELECT gpu, location, count(*) FROM requests GROUP BY 1, 2"),
            [(0, "a.py:7", 300), (1, "a.py:7", 1), (2, "a.py:7", 300)],
        )

    def test_stacks_longer_than_a_batch_of_the_pickle(self):
        start = frames(*[("a.py", line) for line in range(1, 1001)])
        self.import_history(fresh(0, 20, frames=start + frames(("b.py", 1))) + fresh(20, 20, frames=start))
        self.assertEqual(self.query("SELECT count(*) FROM stack_frames GROUP BY stack ORDER BY 1"), [(1000,), (1001,)])

    def test_size(self):
        self.import_named("llama_generate.native")
        self.assertLessEqual(
            (self.folder / "trace.db").stat().st_size, 24 * self.query("SELECT last_event FROM run")[0][0]
        )


class Directly(SnapshotCase):
    def setUp(self):
        super().setUp()
        self.temporary = self.folder / "temporary"
        self.temporary.mkdir()
        self.env["TMPDIR"] = str(self.temporary)

    def test_every_packing_of_a_snapshot_and_of_a_trace(self):
        self.import_history(fresh(0, 100) + oom(50, free_mib=20))
        for source in ("snapshot.pickle", "trace.db"):
            for pack in (bytes, gzip.compress, lzma.compress, zstd):
                with self.subTest(source, pack=pack):
                    (self.folder / "mine").write_bytes(pack((self.folder / source).read_bytes()))
                    self.assertEqual(self.report("mine")["peak_reserved_bytes"], 100 * MIB)
                    self.assertEqual(self.replay("mine", status=1)["capacity_bytes"], 120 * MIB)
                    self.assert_refused("replay", "mine", "--gpu=7", says="mine has no such rank")
        self.assertCountEqual(os.listdir(self.folder), ["mine", "snapshot.pickle", "temporary", "trace.db"])
        self.assertEqual(os.listdir(self.temporary), [])

    def test_what_other_tools_leave(self):
        self.import_history(fresh(0, 20))
        self.query("PRAGMA journal_mode = WAL")
        skipped_frame = b"P*M\x18\4\0\0\0\0\0\0\0"
        (self.folder / "mine").write_bytes(skipped_frame + zstd((self.folder / "trace.db").read_bytes()))
        self.assertEqual(self.report("mine")["requests"], 1)

    def test_a_pipe(self):
        self.import_history(fresh(0, 20))
        for source in ("snapshot.pickle", "trace.db"):
            done = self.run_program("sh", "-c", f"cat {source} | '{GPUMEM}' report --format=json /dev/stdin")
            self.assertEqual(json.loads(done.stdout)["requests"], 1)


class Inference(SnapshotCase):
    def test_a_retry_is_no_empty_cache(self):
        self.import_named("gpt2_capped.expandable")
        self.assertEqual((self.count("empty-cache"), self.count("retry")), (0, 1))
        self.assertEqual(self.replay()["peak_reserved_bytes"], 5_425_332_224)
        self.assertEqual(self.replay("--strategy=expandable")["peak_reserved_bytes"], 5_823_791_104)

    def test_empty_cache_before_a_request(self):
        release = fresh(0, 100) + freed(0, 100) + [entry("segment_free", 0, 100)]
        called = [
            *release[:-1],
            {**release[-1], "frames": [{"filename": "memory.py", "line": 1, "name": "empty_cache"}]},
        ]
        for history, calls in (
            (release + fresh(0, 60), 1),
            (release + fresh(0, 160), 0),
            (called + fresh(0, 160), 1),
            (release, 1),
        ):
            self.import_history(history)
            self.assertEqual(self.count("empty-cache"), calls)

    def test_a_limit_is_inferred_and_said(self):
        self.assertIn("a pool limit of 5.06 GiB was inferred", self.import_named("gpt2_capped.native").stderr)
        replay = self.replay(status=1)
        self.assertEqual((replay["requests"], replay["failure"]["size_bytes"]), (1241, 800_091_648))
        self.assertEqual(self.replay("--strategy=expandable")["recorded_failures_passed"], 1)

    def test_a_full_device_is_no_limit(self):
        self.import_history(fresh(0, 100) + oom(50, free_mib=20))
        replay = self.replay(status=1)
        self.assertEqual((replay["pool_limit_bytes"], replay["capacity_bytes"]), (None, 120 * MIB))
        self.assertEqual(self.replay("--capacity=150MiB")["outcome"], "ok")

    def test_a_fallback_is_a_recovery_and_going_on_is_not(self):
        here, there = frames(("a.py", 1)), frames(("a.py", 2))
        failure = fresh(0, 100, frames=there) + oom(80, free_mib=60, frames=here)
        self.import_history(failure + fresh(100, 40, frames=here))
        self.assertEqual(self.replay()["requests"], 2)
        self.import_history(failure + freed(0, 100) + [entry("alloc", 0, 40, frames=there)])
        self.assertEqual(self.replay(status=1)["failure"]["line"], 1)


class TinyFailure(SnapshotCase):
    def test_one_byte_with_nothing_live(self):
        self.import_history([{"action": "oom", "size": 1, "device_free": 0, "stream": 0}])
        self.assertEqual(self.findings(), [("out-of-capacity", "error")])


if __name__ == "__main__":
    main()
