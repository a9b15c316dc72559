"""The true cause comes first, on real recordings of the programs in tests/gpu/causes. See tests/data/README.md."""

import json
import lzma
import re

from causes import CHECKPOINTING_SAVES, ROWS, assert_verdict
from support import DATA, GIB, Case, main

STORED = {path.name.split(".")[0]: path for path in sorted((DATA / "causes").iterdir())}
LABELLED = {path.name.split(".")[0]: path for path in sorted((DATA / "labelled").iterdir())}


class Verdicts(Case):
    def test_without_labels(self):
        for name, trace in STORED.items():
            with self.subTest(name):
                assert_verdict(self, self.report(trace), ROWS[name], ROWS[name]["stored_says"])

    def test_with_labels(self):
        for name in sorted(LABELLED.keys() & ROWS.keys()):
            with self.subTest(name):
                assert_verdict(self, self.report(LABELLED[name]), ROWS[name], ROWS[name]["labelled_says"])

    def test_a_convolution_has_no_fallback_for_its_result(self):
        """The exception is kept, so the thread frees nothing before its next task, as after a workspace's failure."""
        self.assertEqual(self.findings(LABELLED["one_large_result"]), [("outlier-step", "error")])

    def test_what_failed_coroutines_leave_is_no_leak(self):
        self.assertEqual(self.findings(LABELLED["coroutines_fail_in_turn"]), [("out-of-capacity", "error")])

    def test_a_warm_up_is_no_leak_where_the_tasks_after_it_drop_the_same_list(self):
        self.assertNotIn("leak", dict(self.findings(LABELLED["warm_up_then_tasks"])))

    def test_a_request_that_fails_for_want_of_a_context(self):
        self.assertEqual(self.findings(LABELLED["cupy_finds_it_full"]), [("other-process", "error")])

    def test_a_misaligned_address_is_no_lack_of_memory(self):
        self.assertEqual(self.findings(STORED["misaligned"]), [("illegal-address", "error")])
        self.assertEqual([failure["kind"] for failure in self.report(STORED["misaligned"])["failures"]], ["kernel"])
        self.assertIn("which no setting mends", self.gpumem("tune", STORED["misaligned"], status=None).stdout)

    def test_the_variable_that_holds_a_leak(self):
        for name, variable in (("view_keeps_base", "features"), ("loss_with_graph", "total.grad_fn")):
            with self.subTest(name):
                self.assertIn(variable, self.report(LABELLED[name])["holders"][0]["name"])


class ThreadsAtOnce(Case):
    """The verdict in a job's log is on the trace as it then stands."""

    def cut(self, name, event):
        (self.folder / "trace.db").write_bytes(lzma.decompress(LABELLED[name].read_bytes()))
        for change in (
            "DELETE FROM allocations WHERE event > ?",
            "DELETE FROM events WHERE event > ?",
            "DELETE FROM holder_sites WHERE holder IN"
            " (SELECT holders.id FROM holders JOIN walks ON walk = walks.id WHERE event > ?)",
            "DELETE FROM holders WHERE walk IN (SELECT id FROM walks WHERE event > ?)",
            "DELETE FROM walks WHERE event > ?",
            "UPDATE allocations SET freed_after = NULL, lifetime_us = NULL, free_site = NULL, completed_after = NULL"
            " WHERE event + freed_after + coalesce(completed_after, 0) > ?",
            "UPDATE run SET exit_status = NULL, last_event = ?",
        ):
            self.query(change, event)

    def test_they_are_blamed_from_the_first_failure_on(self):
        for name, events in (
            ("burst_within_operators", (676, 774, 794, 912, 1030, 1108, 1128, 1246, 1285, 1400)),
            ("burst_that_waits", (1680, 1790)),
            ("many_workers", range(400, 520, 40)),
        ):
            for event in events:
                with self.subTest(name, event=event):
                    self.cut(name, event)
                    self.assertIn("other threads d", self.report()["findings"][0]["summary"])
                    self.assertNotIn("leak", dict(self.findings()))

    def test_their_operators_temporaries_count(self):
        assert_verdict(self, self.report(LABELLED["burst_within_operators"]), ROWS["http_burst"], "they held 1.59 GiB")


class Fixes(Case):
    def figure(self, trace, pattern):
        """The GiB in the one fix of the verdict that has this pattern."""
        (figure,) = re.findall(rf"{pattern} ([\d.]+) GiB", "\n".join(self.report(trace)["findings"][0]["fixes"]))
        return figure

    def test_the_drivers_pool_gets_the_words_of_the_framework_that_uses_it(self):
        for name, words in (
            ("cupy_over_driver", "cupy.cuda.MemoryAsyncPool().free_all_blocks()"),
            ("pytorch_over_driver", "x.detach().cpu()"),
        ):
            with self.subTest(name):
                self.assertIn(words, self.report(LABELLED[name])["findings"][0]["fixes"][0])

    def test_a_raised_limit_passes_its_replay(self):
        for name in ("long_batch", "one_long_document", "second_step_too_large", "trainer_too_large"):
            with self.subTest(name):
                limit = self.figure(STORED[name], "raise the pool's limit to")
                self.assertEqual(self.replay(STORED[name], status=1)["outcome"], "oom")
                self.assertEqual(self.replay(STORED[name], f"--pool-limit={limit}GiB")["outcome"], "ok")

    def test_tune_gives_the_setting_that_finished_the_job_and_not_the_lowest_peak(self):
        """On a GPU, this job failed again under max_split_size_mb:128,garbage_collection_threshold:0.8."""
        tuned = json.loads(self.gpumem("tune", "--device=sim", "--format=json", STORED["logits_fragment"]).stdout)
        self.assertEqual(tuned["candidates"][0]["strategy"], "expandable")

    def test_no_grad_is_not_offered_for_a_failed_backward_pass(self):
        self.assertNotIn("no_grad", " ".join(self.report(STORED["lengths_rise"])["findings"][0]["fixes"]))

    def test_the_saving_from_checkpointing(self):
        saving = self.figure(LABELLED["trainer_too_large"], r"gradient_checkpointing=True\); that saves about")
        self.assertAlmostEqual(float(saving) * GIB / CHECKPOINTING_SAVES, 1, delta=0.15)


class Checks(Case):
    def check(self, kind, trace, status):
        return self.gpumem("report", f"--fail-on={kind}", trace, status=status).stdout

    def test_a_leak_in_a_server_that_catches_its_failures(self):
        self.assertRegex(self.check("leak", STORED["server_keeps"], 1), "check FAILED: a leak .* 24 requests failed")
        self.assertNotIn("too short", self.check("leak", STORED["server_evicts"], 0))

    def test_out_of_capacity_covers_the_kinds_that_were_split_from_it(self):
        for name, status in (("broadcast", 1), ("retry_in_except", 1), ("long_batch", 1), ("gpt2_capped", 0)):
            with self.subTest(name):
                (self.folder / "trace.db").write_bytes(lzma.decompress(STORED[name].read_bytes()))
                self.query("UPDATE run SET exit_status = 0")  # a failed command would fail any check
                self.check("out-of-capacity", "trace.db", status)

    def test_a_run_too_short_for_leaks_gets_a_remark_and_passes(self):
        self.assertIn("too short to tell whether it leaks", self.check("leak", STORED["healthy_line_search"], 0))
        self.assertTrue(self.report(STORED["healthy_line_search"])["too_short_for_leaks"])
        self.assertFalse(self.report(STORED["healthy_deep_step"])["too_short_for_leaks"])


class Failures(Case):
    def test_each_is_listed_with_whether_the_job_went_on(self):
        for name, expected in (
            ("probe_then_leak", [(1, True), (1, False)]),
            ("skips_large_batches", [(6, True)]),
            ("retry_in_except", [(2, False)]),
            ("healthy_features", []),
        ):
            with self.subTest(name):
                failures = self.report(STORED[name])["failures"]
                self.assertEqual([(failure["count"], failure["went_on"]) for failure in failures], expected)

    def test_replay_goes_on_past_those_that_the_job_survived(self):
        replayed = self.replay(STORED["skips_large_batches"])
        self.assertEqual((replayed["outcome"], replayed["recorded_failures_survived"]), ("ok", 6))
        self.assertEqual(replayed["requests"], replayed["recorded"]["requests"])

    def test_replay_stops_at_the_one_that_ended_the_job(self):
        replayed = self.replay(STORED["probe_then_leak"], status=1)
        self.assertEqual((replayed["outcome"], replayed["recorded_failures_survived"]), ("oom", 1))
        self.assertEqual(replayed["requests"], replayed["recorded"]["requests"])

    def test_tune_sizes_a_search_for_a_batch_as_it_finally_ran(self):
        for name, attempts in (("healthy_batch_finder", 2), ("trainer_finds_batch", 3)):
            with self.subTest(name):
                tuned = self.gpumem("tune", "--device=sim", "--format=json", STORED[name]).stdout
                self.assertIn(f"as it finally ran, without {attempts} attempts", tuned)
                with_the_attempts = self.replay(STORED[name])["peak_requested_bytes"]
                self.assertLess(json.loads(tuned)["floor_bytes"], 0.9 * with_the_attempts)


class Loops(Case):
    def test_they_are_counted_in_the_programs_own_units(self):
        for name, expected in (
            ("short_leak", [("epoch", 3, 0), ("step", 30, 1), ("batch", 30, 1)]),
            ("healthy_epochs", [("epoch", 4, 0), ("step", 32, 1), ("batch", 24, 1)]),
            ("healthy_one_generation", [("token", 60, 0)]),
            ("thread_for_each_request", [("request", 25, 0)]),
            ("solver", [("step", 200, 0)]),
            ("first_forward_too_large", []),  # layers are not steps
        ):
            with self.subTest(name):
                loops = self.report(STORED[name])["loops"]
                self.assertEqual([(loop["unit"], loop["turns"], loop["depth"]) for loop in loops], expected)


if __name__ == "__main__":
    main()
