"""Each export, read by the programs that it is for."""

import collections
import os
import pickle
import pickletools
import pty
import resource
import signal
import subprocess
import unittest

from exports import FORMATS, TRACES, ExportCase
from histories import SNAPSHOTS, load
from outputs import FORMULA, MARKUP
from recorded import StandinCase
from support import GPUMEM, MIB, ROOT, main

try:
    from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema
except ImportError:
    schema = None


class Csv(ExportCase):
    def test_counts_what_was_trimmed(self):
        whole, rows = self.import_trimmed(), self.rows()
        dropped = sum(int(row["dropped"] or 0) for row in rows)
        self.assertGreater(dropped, whole["requests"] / 2)
        self.assertEqual(dropped + sum(row["type"] == "allocate" for row in rows), whole["requests"])
        self.assertEqual(max(int(row["requested_bytes"]) for row in rows), whole["peak_requested_bytes"])

    def test_has_every_allocation_and_follows_the_pool(self):
        self.unpack("gpt2_capped")
        rows = self.rows()
        self.assertEqual([row for row in rows if None in row or None in row.values()], [])
        self.assertEqual(
            [
                (int(row["event"]), int(row["address"] or "0", 16), int(row["size"]), row["file"] or None)
                for row in rows
                if row["type"] == "allocate" and row["kind"] == "request"
            ],
            self.query("SELECT event, address, size, file FROM requests ORDER BY event"),
        )
        self.assertCountEqual(
            [(int(row["allocation"]), int(row["event"])) for row in rows if row["type"] == "complete"],
            self.query("SELECT event, complete_event FROM lifetimes WHERE complete_event"),
        )
        for level in ("requested_bytes", "reserved_bytes"):
            self.assertEqual(max(int(row[level] or 0) for row in rows), self.report()[f"peak_{level}"])
        self.assertEqual([row["recovered"] for row in rows if row["type"] == "failure"], ["0"])

    def test_a_spreadsheet_runs_no_name(self):
        self.unpack("bad_index")
        self.make_names_hostile()
        rows = self.rows()
        cells = {cell for row in rows for cell in row.values()}
        parts = {part.lstrip(' "') for cell in cells for part in cell.split(";")}
        self.assertEqual([part for part in parts if part.startswith(("=", "+", "-", "@"))], [])
        self.assertTrue(all(cell.isprintable() for cell in cells))
        self.assertTrue(any(row["file"].startswith("'" + FORMULA) for row in rows))
        self.assertTrue(any(row["text"].startswith("'@SUM(1),\"x\";'+1" + MARKUP) for row in rows))


@unittest.skipUnless(schema, "needs the perfetto package")
class Perfetto(ExportCase):
    def tracks(self, *arguments):
        """The events on the tracks of each name. The slices of each track must nest, in the order of time."""
        trace = schema.Trace.FromString(self.export("perfetto", *arguments))
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        self.assertEqual(trace.ByteSize(), size)
        names, depths, times, tracks = {}, collections.Counter(), collections.Counter(), collections.defaultdict(list)
        for packet in trace.packet:
            event, track = packet.track_event, packet.track_descriptor
            if packet.HasField("track_descriptor"):
                self.assertTrue(track.HasField("process") or track.parent_uuid in names)
                self.assertNotIn(track.uuid, names)
                names[track.uuid] = track.name
                continue
            depths[event.track_uuid] += {event.TYPE_SLICE_BEGIN: 1, event.TYPE_SLICE_END: -1}.get(event.type, 0)
            self.assertIn(depths[event.track_uuid], (0, 1))
            self.assertGreaterEqual(packet.timestamp, times[event.track_uuid])
            times[event.track_uuid] = packet.timestamp
            tracks[names[event.track_uuid]].append(event)
        return tracks

    def test_has_counters_lifetimes_failures_and_phases(self):
        self.unpack("gpt2_capped")
        self.add_phases(("step", 0.1, 0.6), ("overlaps", 0.5, 0.8), ("unfinished", 0.9, None))
        tracks, report = self.tracks(), self.report()
        for track, key in (("PyTorch's pool: requested", "requested"), ("PyTorch's pool: reserved", "reserved")):
            highest = max(event.counter_value for event in tracks[f"GPU 0: {track}"])
            self.assertEqual(highest, report[f"peak_{key}_bytes"])
        self.assertEqual(max(event.counter_value for event in tracks["GPU 0: process"]), report["peak_process_bytes"])
        requests = [event for event in tracks["GPU 0: PyTorch's pool: requests"] if event.name]
        self.assertEqual(
            [(event.debug_annotations[0].uint_value, event.debug_annotations[1].pointer_value) for event in requests],
            self.query("SELECT size, address FROM requests ORDER BY event"),
        )
        self.assertIn("/src/workloads/models.py:18 (backward)", {event.name for event in requests})
        self.assertEqual([event.name for event in tracks["GPU 0: failures"]], ["out of memory"])
        self.assertEqual([event.name for event in tracks["NVTX ranges"]], ["step", "overlaps", "", "", "unfinished"])

    def test_trimmed_history_is_a_slice(self):
        whole, tracks = self.import_trimmed(), self.tracks()
        self.assertEqual([event.type for event in tracks["trimmed history"]], [1, 2])
        highest = max(event.counter_value for event in tracks["GPU 0: PyTorch's pool: requested"])
        self.assertEqual(highest, whole["peak_requested_bytes"])

    def test_names_stay_text(self):
        self.unpack("bad_index")
        self.make_names_hostile()
        names = {event.name for events in self.tracks().values() for event in events}
        self.assertTrue(any(name.startswith(FORMULA) for name in names))
        self.assertTrue(all(name.isprintable() for name in names))


class Snapshot(ExportCase):
    def assert_blocks_lie_in_segments(self, snapshot):
        """The viewer's script fails on a block that does not."""
        for segment in snapshot["segments"]:
            self.assertEqual(sum(block["size"] for block in segment["blocks"]), segment["total_size"])
        for history in snapshot["device_traces"]:
            segments = {}
            for entry in history:
                if entry["action"] == "segment_alloc":
                    segments[entry["addr"]] = entry["addr"] + entry["size"]
                elif entry["action"] == "segment_free":
                    del segments[entry["addr"]]
                elif entry["action"] == "segment_map":
                    break
                elif entry["action"] == "alloc":
                    self.assertTrue(
                        any(start <= entry["addr"] <= end - entry["size"] for start, end in segments.items())
                    )

    def test_every_recording_imports_back_to_the_same_figures(self):
        for name in TRACES:
            with self.subTest(name):
                self.unpack(name)
                if self.query("SELECT count(*) FROM pools WHERE opaque") == [(0,)]:
                    self.assert_blocks_lie_in_segments(pickle.loads(self.export("snapshot")))
                    self.assertEqual(self.pool_figures("out"), self.pool_figures())

    def test_a_snapshot_comes_out_as_it_went_in(self):
        def history(snapshot):
            entries = snapshot["device_traces"][0]
            return [(e["action"], e.get("addr"), e["size"], e["stream"]) for e in entries if e["action"] != "snapshot"]

        def state(snapshot):
            live = [b for s in snapshot["segments"] for b in s["blocks"] if b["state"] != "inactive"]
            return (
                sorted((s["address"], s["total_size"], s["segment_pool_id"]) for s in snapshot["segments"]),
                sorted((block["address"], block["requested_size"]) for block in live),
            )

        for name in ("gpt2_capped.native", "cuda_graphs.expandable", "side_stream.stacks"):
            with self.subTest(name):
                path = SNAPSHOTS / f"{name}.pickle.xz"
                original, exported = load(path), pickle.loads(self.export("snapshot", path))
                self.assertEqual(history(exported), history(original))
                self.assertEqual(state(exported), state(original))
                lines = [self.report(source)["pools"][0]["peak_lines"] for source in (path, "out")]
                self.assertEqual(*lines)

    def test_a_history_that_starts_mid_run_stays_so(self):
        snapshot = load(SNAPSHOTS / "cuda_graphs.native.pickle.xz")
        del snapshot["device_traces"][0][: len(snapshot["device_traces"][0]) // 2]
        (self.folder / "late.pickle").write_bytes(pickle.dumps(snapshot))
        self.export("snapshot", "late.pickle")
        self.assertEqual(self.figures("out"), self.figures("late.pickle"))

    def test_a_trimmed_trace_keeps_its_peaks_and_says_what_it_lacks(self):
        whole = self.import_trimmed()
        self.assertIn("is trimmed", self.gpumem("export", "--format=snapshot", "-o", "out").stderr)
        self.assert_blocks_lie_in_segments(pickle.loads((self.folder / "out").read_bytes()))
        self.assertEqual({**self.figures("out"), "requests": whole["requests"]}, whole)

    def test_names_stay_text_in_opcodes_that_the_viewer_knows(self):
        self.unpack("leak")
        self.make_names_hostile()
        operations = list(pickletools.genops(self.export("snapshot")))
        known = (
            "PROTO STOP MARK EMPTY_DICT SETITEMS EMPTY_LIST APPEND TUPLE2 NEWTRUE NEWFALSE BININT BININT1 LONG1 "
            "BINUNICODE LONG_BINPUT BINGET LONG_BINGET"
        )
        self.assertLessEqual({opcode.name for opcode, _, _ in operations}, set(known.split()))
        texts = [value for _, value, _ in operations if isinstance(value, str)]
        self.assertTrue(any(text.startswith(MARKUP) for text in texts))
        self.assertTrue(all(text.isprintable() for text in texts))


class Recordings(ExportCase, StandinCase):
    def test_each_pool_of_each_rank_is_a_device(self):
        job = self.program(
            """
            import cupy
            start(); t = Torch(); t.init(); t.empty((1 + int(os.environ["RANK"])) * 20 * MIB); kept = cupy.empty(MIB)
            """
        )
        self.record("sh", "-c", 'for r in 1 0; do RANK=$r "$@"; done', "sh", *job)
        said = self.gpumem("export", "--format=snapshot", "-o", "out").stderr
        histories = pickle.loads((self.folder / "out").read_bytes())["device_traces"]
        sizes = [[entry["size"] // MIB for entry in history if entry["action"] == "alloc"] for history in histories]
        self.assertEqual(sizes, [[20], [1], [40], [1]])
        self.assertIn("device 3: CuPy's pool, on GPU 0 of rank 1", said)

    def test_a_sampled_pool_counts_once_with_or_without_its_requests(self):
        job = self.program("from jax._src.xla_bridge import backend; backend().take(100 * MIB)")
        for options in ((), ("--jax-requests",)):
            self.gpumem("record", *options, *job)
            self.assertEqual(
                max(int(row["requested_bytes"] or 0) for row in self.rows() if row["pool"] == "jax"), 100 * MIB
            )
            self.assertEqual("is opaque" in self.gpumem("export", "--format=csv").stderr, not options)

    def test_a_real_recording_loses_its_folder_host_and_command(self):
        self.record(*self.program("start(); alloc(MIB); alloc(2**40)"), "--token=hunter2", env={"HF_TOKEN": "hunter3"})
        secrets = [self.folder.name, "hunter2"]
        plain = (self.folder / "trace.db").read_bytes()
        self.assertEqual([secret for secret in [*secrets, "hunter3"] if secret.encode() not in plain], ["hunter3"])
        self.export("trace", "--anonymize")
        self.assertEqual(self.query("SELECT DISTINCT host FROM processes", trace="out"), [(None,)])
        self.assertEqual([secret for secret in secrets if secret.encode() in (self.folder / "out").read_bytes()], [])
        self.assertRegex(self.report("out")["findings"][0]["summary"], r"folder\d+/job.py:1")


class Files(ExportCase):
    def setUp(self):
        super().setUp()
        self.unpack("gpt2_capped")
        (self.folder / "temporary").mkdir()
        self.env["TMPDIR"] = str(self.folder / "temporary")

    def assert_only(self, *names):
        self.assertCountEqual([path.name for path in self.folder.rglob("*")], ["trace.db", "temporary", *names])

    def test_bad_usage(self):
        self.assert_refused("export", says="needs --format")
        self.assert_refused("export", "--format=pdf", says="unknown format 'pdf'")
        self.assert_refused("export", "none.db", "--format=csv", says="none.db")
        self.assert_refused("export", "--format=csv", "-o", "no/folder", says="cannot write no/folder")

    def test_never_overwrites_its_trace(self):
        before = (self.folder / "trace.db").read_bytes()
        (self.folder / "link").symlink_to("trace.db")
        for target in ("trace.db", "./trace.db", "link"):
            self.assert_refused("export", "--format=trace", "--anonymize", "-o", target, says="would overwrite")
        done = self.run_program("sh", "-c", '"$0" export --format=csv >>trace.db', GPUMEM, status=2)
        self.assertIn("would overwrite", done.stderr)
        self.assertEqual((self.folder / "trace.db").read_bytes(), before)

    def test_a_damaged_trace_leaves_the_older_file(self):
        self.query("UPDATE allocations SET site = 99999 WHERE event = (SELECT max(event) FROM allocations)")
        (self.folder / "out").write_text("older")
        for form in FORMATS:
            self.assert_refused("export", f"--format={form}", "-o", "out", says="is damaged")
        self.assertEqual((self.folder / "out").read_text(), "older")
        self.assert_only("out")

    def test_a_full_disk_leaves_nothing(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

        for form in ("perfetto", "snapshot", "csv", "trace"):
            self.gpumem("export", f"--format={form}", "-o", "out", status=3, preexec_fn=limit_files)
        self.assert_only()

    def test_binary_goes_to_a_pipe_and_not_to_a_terminal(self):
        terminal, device = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, device)
        for form in ("perfetto", "snapshot", "trace"):
            command = [GPUMEM, "export", ROOT / "samples" / "train.db", f"--format={form}"]
            refused = subprocess.run(command, stdout=device, stderr=subprocess.PIPE, check=False)
            self.assertEqual((refused.returncode, b"name a file with -o" in refused.stderr), (2, True))
        piped = subprocess.run(command, capture_output=True, check=True)
        self.assertEqual(piped.stdout, self.export("trace", command[2]))


if __name__ == "__main__":
    main()
