"""The files that PyTorch's tools write: each is read rightly, or is named for what it is."""

import gzip
import json
import lzma
import pickle

from histories import SNAPSHOTS, SnapshotCase, freed, fresh, load
from profiles import call, chrome, memory, page, records_of
from support import DATA, MIB, main

FILES = DATA / "files"
PLAIN = (83, 117_452_808, 142_606_336)
PROFILED = (72, 117_453_824, 142_606_336)


def stored(name):
    return lzma.decompress((FILES / f"{name}.xz").read_bytes())


def figures(report):
    return report["requests"], report["peak_requested_bytes"], report["peak_reserved_bytes"]


class FileCase(SnapshotCase):
    def write(self, content):
        (self.folder / "mine").write_bytes(content.encode() if isinstance(content, str) else content)
        return "mine"

    def read(self, content):
        """The report, with what the import said."""
        said = self.gpumem("import", self.write(content)).stderr
        return {**self.report(), "said": said}

    def assert_named(self, content, *says):
        for verb in (["report"], ["import"], ["diff", "mine"]):
            done = self.gpumem(*verb, self.write(content), status=2)
            for text in says:
                self.assertIn(text, done.stderr)


class Profiles(FileCase):
    def test_a_real_one_however_it_was_saved(self):
        text = stored("chrome.pt.trace.json").decode()
        document = json.loads(text)
        forms = {
            "packed": gzip.compress(text.encode(), 1),
            "for Windows": text.replace("\n", "\r\n").encode("utf-16"),
            "sorted": "\ufeff" + json.dumps(document, sort_keys=True, separators=(",", ":")),
            "events alone": json.dumps(document["traceEvents"][::-1]),
            "a name that is not escaped": text.replace('"aten::expand"', '"say "no', 1),
        }
        for name, content in forms.items():
            with self.subTest(name):
                report = self.read(content)
                self.assertEqual((figures(report), report["complete"], report["findings"]), (PROFILED, True, []))
        self.assertEqual(report["source"], "pytorch-profile")
        made = "SELECT DISTINCT line, function FROM requests WHERE line"
        self.assertEqual(self.query(made), [(11, "steps")])
        self.assertAlmostEqual(self.replay()["peak_reserved_bytes"], PROFILED[2], delta=2 * MIB)
        self.gpumem("report", "mine", "--baseline", "mine")

    def test_the_totals_are_exact_wherever_it_starts(self):
        for name, strategy in (("resnet_benchmark.native", "caching"), ("resnet_benchmark.expandable", "expandable")):
            (history,) = load(SNAPSHOTS / f"{name}.pickle.xz")["device_traces"]
            whole = list(records_of(history))
            for events in (whole, whole[len(whole) * 4 // 10 :]):
                with self.subTest(name, events=len(events)):
                    report = self.read(json.dumps(events))
                    rows = [event["args"] for event in events]
                    peaks = [max(row[f"Total {kind}"] for row in rows) for kind in ("Allocated", "Reserved")]
                    self.assertEqual(figures(report), (sum(row["Bytes"] > 0 for row in rows), *peaks))
                    self.assertEqual(report["final_reserved_bytes"], rows[-1]["Total Reserved"])
                    self.assertEqual(report["pools"][0]["allocator"], strategy)
                    self.assertAlmostEqual(self.replay()["peak_reserved_bytes"] / peaks[1], 1, delta=0.03)

    def test_a_failure_has_the_verdict_that_its_snapshot_has(self):
        (history,) = load(SNAPSHOTS / "gpt2_capped.native.pickle.xz")["device_traces"]
        self.read(json.dumps(list(records_of(history))))
        self.assertEqual(self.findings(), [("fragmentation", "error")])

    def test_with_no_stacks_a_leak_is_told_from_a_models_layers(self):
        self.read(stored("leak_no_stacks.json"))
        self.finding("leak", "error", "aten::repeat keeps 22.9 MiB more with each of 7 steps")
        self.read(stored("deep_fails.json"))
        self.assertEqual(self.findings(), [("out-of-capacity", "error")])
        self.finding("out-of-capacity", "error", "the activations do not fit", "most from aten::dropout")

    def test_the_profilers_own_steps_serve_where_nothing_trains(self):
        events = []
        for n in range(20):
            for category, late in ("user_annotation", 0), ("gpu_user_annotation", 3):
                events.append({**call(f"ProfilerStep#{n}", 10 * n + late, 10 * n + 9), "cat": category})
            events += [call("aten::mm", 10 * n + 1, 10 * n + 2), call("aten::clone", 10 * n + 4, 10 * n + 6)]
            kept, reserved = 20 * n, 20 * n + 50
            events.append(memory(10 * n + 2, 0, 30, kept + 30, max(reserved - 20, 30)))
            events += [memory(10 * n + 5, 30 + kept, 20, kept + 50, reserved)]
            events += [memory(10 * n + 7, 0, -30, kept + 20, reserved)]
        self.read(chrome(events))
        self.finding("leak", "warning", "aten::clone keeps 20 MiB more with each of 20 steps")

    def test_only_the_gpus_own_size_makes_a_request_oversized(self):
        text = stored("too_large.json").decode()
        self.read(text)
        self.finding("out-of-capacity", "error", "out of memory: a request for 350 MiB failed")
        self.read(text.replace(f'"Bytes": {350 * MIB}', f'"Bytes": {350 * 1024 * MIB}'))
        self.finding("oversized-request", "error", "larger than the whole GPU's 79.2 GiB")

    def test_lines_ranks_and_gpus(self):
        forward = [call("train.py(3): main", 0, 99), call("net.py(20): forward", 1, 9)]
        forward += [call("transformers/a.py(5): f", 2, 8), call("aten::mm", 3, 7, **{"Sequence number": 0})]
        backward = call("autograd::engine::evaluate_function: MmBackward0", 20, 29, tid=2, **{"Sequence number": 0})
        records = [memory(21, 20, 30, 50, 50, tid=2), memory(4, 0, 20, 20, 20), memory(40, 0, 12, 12, 12, device=1)]
        host = memory(5, 0, 99, 99, 0)
        host["args"].update({"Device Type": 0, "Device Id": -1})
        self.read(chrome([backward, *records, host, *forward], distributedInfo={"rank": 3}))
        self.assertEqual(
            self.query(f"SELECT rank, gpu, size / {MIB}, file, line FROM requests ORDER BY event"),
            [(3, 0, 20, "net.py", 20), (3, 0, 30, "net.py", 20), (3, 1, 12, "train.py", 3)],
        )

    def test_what_another_thread_frees_is_no_leak(self):
        events = [memory(step, 20 * (step % 3), 20, 20, 20 + 20 * min(step, 2)) for step in range(30)]
        report = self.read(chrome(events))
        self.assertEqual((figures(report), report["complete"]), ((30, 20 * MIB, 60 * MIB), False))
        self.assertIn("threads that the profiler did not see", report["said"])

    def test_refusals(self):
        good, other = memory(1, 0, 20, 20, 20), {**memory(2, 0, 20, 20, 20), "pid": 8}
        for content, cause in [
            (chrome([call("aten::mm", 0, 1)]), "profile_memory=True"),
            (chrome([good]).replace('"Device Type": 1', '"Device Type": 0'), "only the host's memory"),
            (chrome([good])[:-20], "cut short at line"),
            (chrome([good]) * 2, "more follows its JSON"),
            (chrome([good]).replace("Addr", "x"), "event at line 4: its 'Addr' is missing"),
            (chrome([good]).replace('"ts": 1', '"ts": x'), "event at line 4: it is damaged"),
            (chrome([good, other]), "each process's own trace"),
        ]:
            with self.subTest(cause):
                self.assert_refused("report", self.write(content), says=cause)


class Pages(FileCase):
    def test_a_real_one_however_it_was_saved(self):
        text = stored("trace_plot.html").decode()
        for content in (text, text.encode("utf-16"), text.replace('"base64": ', "base64:\r\n  ").replace('"', "'")):
            self.assertEqual(figures(self.read(content)), PLAIN)

    def test_refusals(self):
        text = stored("trace_plot.html").decode()
        self.assert_named(text[:9000], "the snapshot in the page is cut short")
        self.assert_named(text[:9000] + "?" + text[9000:], "the snapshot in the page is damaged")
        self.assert_named("<html></html>", "a web page with no snapshot")
        plotted = {"segments": [], "device_traces": [fresh(0, 20, category="input")]}
        self.assert_named(page(pickle.dumps(plotted)), "profile_plot", "export_chrome_trace")


class SeveralPickles(FileCase):
    def test_the_last_whole_snapshot_is_read(self):
        first, longer, other = (
            pickle.dumps({"segments": [], "device_traces": [history]})
            for history in (fresh(0, 20), fresh(0, 20) + fresh(20, 30), fresh(0, 40) + freed(0, 40))
        )
        for content, mib, complete, says in [
            (first + b"\n", 20, True, "wrote"),
            (first + longer, 50, True, "only number 2 is read; it has all the history"),
            (page(first, longer), 50, True, "holds 2 pickles"),
            (longer + other, 40, False, "an earlier snapshot has what this one lacks"),
            (pickle.dumps({"step": 7}) + first, 20, True, "no other is a snapshot"),
            (first + longer[:-9], 20, False, "the last cannot be read: it is cut short"),
        ]:
            with self.subTest(says):
                report = self.read(content)
                self.assertEqual((report["peak_reserved_bytes"], report["complete"]), (mib * MIB, complete))
                self.assertIn(says, report["said"])

    def test_an_entrys_time_may_drift_a_little_between_them(self):
        def taken(time_us, history):
            return pickle.dumps({"segments": [], "device_traces": [[e | {"time_us": time_us} for e in history]]})

        for drift, complete in ((2, True), (5000, False)):
            with self.subTest(drift):
                report = self.read(taken(10**15, fresh(0, 20)) + taken(10**15 + drift, fresh(0, 20) + fresh(20, 30)))
                self.assertEqual(report["complete"], complete)


class SkippedActions(FileCase):
    def skipping(self, snapshot, *actions):
        histories = [[e for e in history if e["action"] not in actions] for history in snapshot["device_traces"]]
        return self.read(pickle.dumps({**snapshot, "device_traces": histories}))

    def test_either_kind_of_free_is_enough(self):
        for action in ("free_requested", "free_completed"):
            with self.subTest(action):
                report = self.skipping(load(FILES / "plain.pickle.xz"), action)
                self.assertEqual((figures(report), report["complete"], report["findings"]), (PLAIN, True, []))
                self.assertEqual(
                    self.query("SELECT * FROM requests WHERE free_event AND NOT time_us AND free_time_us = 0"), []
                )
                self.assertTrue(self.replay()["repeats_recording"])

    def test_with_no_lifetimes_the_last_moment_is_read(self):
        snapshot = load(FILES / "plain.pickle.xz")
        last = [sum(segment[key] for segment in snapshot["segments"]) for key in ("requested_size", "total_size")]
        for actions, says in ((["alloc"], "allocations"), (["free_requested", "free_completed"], "frees")):
            with self.subTest(says):
                report = self.skipping(snapshot, *actions)
                self.assertEqual((figures(report), report["complete"]), ((0, *last), False))
                self.assertIn(f"skips the {says}", report["said"])
                self.assertIn("was found in the part that the trace has", self.gpumem("report").stdout)

    def test_with_no_segments_the_requests_are_read(self):
        snapshot = load(SNAPSHOTS / "resnet_benchmark.native.pickle.xz")
        requests, requested, _ = figures(self.skipping(snapshot))
        for actions in (["segment_free"], ["segment_alloc"], ["segment_alloc", "segment_free"]):
            with self.subTest(actions):
                report = self.skipping(snapshot, *actions)
                self.assertEqual((figures(report), report["complete"]), ((requests, requested, None), False))
                self.assertIn(f"skips {' and '.join(actions)},", report["said"])

    def test_with_no_segments_a_limit_is_still_named(self):
        report = self.skipping(load(SNAPSHOTS / "gpt2_capped.native.pickle.xz"), "segment_free")
        self.assertIn("the pool has a limit", report["said"])


class OtherFiles(FileCase):
    def test_each_is_named_with_a_way_on(self):
        for name, *says in [
            ("snapshot.json", "snapshot that was saved as JSON", "pickle.dump"),
            ("torch_save.pt", "snapshot that torch.save has wrapped", "pickle.dump"),
            ("timeline.json", "export_memory_timeline", "export_chrome_trace"),
            ("memory_summary.txt", "memory_summary()", "_dump_snapshot"),
            ("memory_stats.pickle", "memory_stats()", "_dump_snapshot"),
            ("oom_message.txt", "out-of-memory message", "gpumem record"),
            ("nsight.nsys-rep", "a report of Nsight Systems", "gpumem record"),
            ("nsight.sqlite", "an SQLite export of Nsight Systems", "gpumem record"),
            ("nsight.json", "an export of Nsight Systems", "gpumem record"),
            ("nsight.csv", "Nsight Systems' statistics", "gpumem record"),
            ("jax_memory.prof", "JAX's save_device_memory_profile", "gpumem record --jax-requests"),
        ]:
            with self.subTest(name):
                self.assert_named(stored(name), *says)
        self.assert_named(json.dumps(json.loads(stored("timeline.json")), indent=2), "export_memory_timeline")

    def test_the_advice_for_json_works(self):
        self.assertEqual(figures(self.read(pickle.dumps(json.loads(stored("snapshot.json"))))), PLAIN)

    def test_what_gpumem_wrote(self):
        self.import_history(fresh(0, 20))
        for verb, form in ("export", "csv"), ("export", "perfetto"), ("report", "html"):
            self.gpumem(verb, f"--format={form}", "-o", "out")
            self.assert_refused("report", "out", says="give it the trace that")

    def test_a_users_own_words_do_not_make_a_file_another(self):
        words = "CUDA out of memory TARGET_INFO_ active.all.allocated local_files traceEvents"
        history = fresh(0, 20, frames=[{"filename": words, "line": 1, "name": "f"}])
        self.assertEqual(self.read(pickle.dumps({"segments": [], "device_traces": [history]}))["requests"], 1)
        self.assertEqual(self.read(chrome([memory(1, 0, 1, 1, 2), call(words, 0, 2)]))["requests"], 1)


if __name__ == "__main__":
    main()
