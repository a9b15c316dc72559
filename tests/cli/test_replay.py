import collections
import csv

from histories import SNAPSHOTS, SnapshotCase, entry, freed, fresh
from recorded import StandinCase
from support import GIB, MIB, main


class Truth(SnapshotCase):
    def test_one_snapshot_predicts_each_real_run_to_the_byte(self):
        with (SNAPSHOTS / "truth.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if "Async" not in row["config"]]
        self.assertEqual(len(rows), 22)
        for row in rows:
            with self.subTest(**row):
                self.import_named(row["workload"].replace("capped", "varlen") + ".native")
                limit = [f"--pool-limit={row['pool_limit_mib']}MiB"] if row["pool_limit_mib"] else []
                replay = self.replay(f"--config={row['config']}", *limit, status=int(row["outcome"] == "oom"))
                self.assertEqual((replay["outcome"], replay["requests"]), (row["outcome"], int(row["requests"])))
                # Its frees wait on another stream, and waited longer in that real run.
                timing = (row["workload"], row["config"]) == ("side_stream", "expandable_segments:True")
                truth = int(row["peak_reserved_bytes"])
                self.assertAlmostEqual(replay["peak_reserved_bytes"], truth, delta=0.063 * truth if timing else 0)
                self.assertEqual(replay["retries"], int(row["retries"]))

    def test_the_model_of_the_drivers_pool_is_within_its_stated_error(self):
        with (SNAPSHOTS / "truth.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if "Async" in row["config"]]
        self.assertEqual(len(rows), 4)
        for row in rows:
            self.import_named(row["workload"] + ".native")
            peak = self.replay("--strategy=async")["peak_reserved_bytes"]
            close = 0.03 if row["workload"] in ("gpt2_varlen", "llama_generate") else 0.07
            self.assertAlmostEqual(peak / int(row["peak_reserved_bytes"]), 1, delta=close)

    def test_each_snapshot_repeats_itself(self):
        for path in sorted(SNAPSHOTS.glob("*.xz")):
            with self.subTest(path.name):
                self.gpumem("import", path)
                replay = self.replay(status=None)
                self.assertTrue(replay["repeats_recording"])
                for key in ("outcome", "requests", "peak_requested_bytes", "peak_reserved_bytes"):
                    self.assertEqual(replay[key], replay["recorded"][key])


class Rules(SnapshotCase):
    def peak(self, config, *more):
        return self.replay("--strategy=caching", f"--config={config}", *more)["peak_reserved_bytes"] // MIB

    def test_max_non_split_rounding(self):
        self.import_history(fresh(0, 200) + freed(0, 200) + [entry("alloc", 0, 150)])
        self.assertEqual(self.peak("max_split_size_mb:100"), 350)
        self.assertEqual(self.peak("max_split_size_mb:100, max_non_split_rounding_mb:64"), 200)

    def test_division_lists(self):
        self.import_history(fresh(0, 66) + fresh(100, 258) + fresh(400, 1026))
        self.assertEqual(self.peak("roundup_power2_divisions:[128:2,256:4,512:1,>:8]"), 96 + 320 + 1152)

    def test_garbage_collection_takes_the_oldest_and_needs_a_limit(self):
        self.import_history(fresh(0, 100) + freed(0, 100) + fresh(100, 120) + freed(100, 120) + fresh(300, 200))
        self.assertEqual(self.peak("garbage_collection_threshold:0.3", "--pool-limit=500M"), 320)
        self.assertEqual(
            self.peak("garbage_collection_threshold:0.3,per_process_memory_fraction:0.5", "--capacity=1000M"), 320
        )
        self.assertEqual(self.peak("garbage_collection_threshold:0.3"), 420)

    def test_a_retry_waits_for_deferred_frees(self):
        self.import_history(
            fresh(0, 100) + [entry("free_requested", 0, 100)] + fresh(100, 100) + [entry("free_completed", 0, 100)]
        )
        self.assertEqual((self.peak(""), self.peak("", "--pool-limit=150M")), (200, 100))

    def tie(self, first, second, chosen):
        """Two segments with equal gaps. Which one gets the third request decides whether the last needs a third."""
        history = []
        for at in (first, second):
            history += [entry("segment_alloc", at, 20), entry("alloc", at, 9), entry("alloc", at + 9, 9)]
        history += freed(first, 9) + freed(second, 9) + [entry("alloc", chosen, 9)] + freed(first + 9, 9)
        return history + (fresh(100, 20) if chosen == first else [entry("alloc", first, 20)])

    def test_address_order_is_followed_or_reported(self):
        for first, second, peak in ((0, 20, 60), (20, 0, 40)):
            self.import_history(self.tie(first, second, chosen=0))
            replay = self.replay()
            self.assertEqual((replay["peak_reserved_bytes"], replay["address_order"]), (peak * MIB, None))
        other = ["--config=roundup_power2_divisions:8", "--pool-limit=90M"]
        self.import_history(
            [entry("segment_alloc", 200, 34, stream=1), entry("alloc", 200, 34, stream=1), *self.tie(0, 20, chosen=0)]
        )
        self.assertTrue(self.replay(*other)["address_order"]["changes_outcome"])
        self.assertIn("depends on address order", self.gpumem("replay", "--device=sim", *other).stdout)

    def test_a_pytorch_that_breaks_ties_by_age_is_recognised(self):
        self.import_history(self.tie(20, 0, chosen=20))
        replay = self.replay()
        self.assertEqual((replay["peak_reserved_bytes"], replay["repeats_recording"]), (60 * MIB, True))

    def test_bad_usage(self):
        self.import_history(fresh(0, 20))
        for option, says in {
            "--strategy=best": "direct, caching, expandable",
            "--config=split:1": "max_split_size_mb, max_non_split_rounding_mb",
            "--config=max_split_size_mb:5": "at least 20",
            "--config=max_split_size_mb": "has no value",
            "--config=roundup_power2_divisions:3": "power of two",
            "--config=garbage_collection_threshold:1": "below 1",
            "--config=expandable_segments:yes": "True or False",
            "--capacity=lots": "not a size",
            "--device=tpu": "auto, sim, cuda",
            "--fast": "no option --fast",
            "--capacity": "needs a value",
        }.items():
            self.assert_refused("replay", option, says=says)
        self.assert_refused("replay", "--strategy=direct", "--config=a:1", says="has no settings")


class Choice(StandinCase):
    """Each rank's peak names it: rank 1 peaks highest, and ranks 2 and then 3 fail where FAILS is set."""

    JOB = """
        start(); rank = int(os.environ["RANK"]); alloc((2, 64, 6, 8)[rank] * MIB)
        if rank > 1 and os.environ.get("FAILS"):
            alloc(2**40)
        """

    def peak(self, *arguments):
        return self.replay(*arguments, status=None)["peak_reserved_bytes"] // MIB

    def test_in_one_trace(self):
        for fails, peak in (("", 64), ("1", 6)):
            launch = ["sh", "-c", 'for r in 0 1 2 3; do RANK=$r "$@"; done', "sh", *self.program(self.JOB)]
            self.record(*launch, env={"FAILS": fails})
            self.assertEqual((self.peak(), self.peak("--rank=3")), (peak, 8))

    def test_in_a_trace_for_each_rank(self):
        traces = ["3.db", "0.db", "2.db", "1.db"]
        for fails, peak in (("", 64), ("1", 6)):
            for rank in "0123":
                self.gpumem("record", "-o", "%r.db", "--", *self.program(self.JOB), env={"RANK": rank, "FAILS": fails})
            self.assertEqual((self.peak(*traces), self.peak(*traces, "--rank=0")), (peak, 2))
        self.assert_refused("replay", *traces, "--rank=4", says="none of the traces has such a rank")
        self.assert_refused("replay", *traces, "4.db", says="4.db")


class CudaDevice(SnapshotCase, StandinCase):
    def setUp(self):
        super().setUp()
        self.import_named("gpt2_varlen.native")

    def test_each_strategy_makes_its_own_driver_calls(self):
        for strategy, call, count in (
            ("direct", "cuMemAlloc_v2", 11836),
            ("caching", "cuMemAlloc_v2", 71),
            ("expandable", "cuMemSetAccess", 68),
        ):
            real = self.replay(f"--strategy={strategy}", device="cuda", env={"STANDIN_LOG": f"{strategy}.log"})
            self.assertEqual(real, {**self.replay(f"--strategy={strategy}"), "device": "cuda"})
            self.assertEqual(collections.Counter((self.folder / f"{strategy}.log").read_text().split())[call], count)

    def test_a_smaller_capacity_is_an_oom(self):
        real, simulated = (self.replay("--capacity=5400MiB", device=device, status=1) for device in ("cuda", "sim"))
        self.assertEqual((real["requests"], real["failure"]), (1241, simulated["failure"]))

    def test_a_smaller_gpu_is_no_oom(self):
        for capacity in ([], ["--capacity=8G"]):
            self.assert_refused(
                "replay",
                "--device=cuda",
                *capacity,
                env={"STANDIN_CAPACITY": str(4 * GIB)},
                status=3,
                says="real GPU ran out",
            )

    def test_driver_faults(self):
        for fault, says in (
            ({"STANDIN_FAIL": "cuMemMap:9:1"}, "cuMemMap failed"),
            ({"STANDIN_GPUS": "0"}, "CUDA_ERROR_NO_DEVICE"),
        ):
            self.assert_refused("replay", "--strategy=expandable", "--device=cuda", env=fault, status=3, says=says)
        self.assert_refused("replay", "--device=cuda:3", status=3, says="no GPU 3")

    def test_auto_takes_only_an_idle_gpu_that_is_large_enough(self):
        self.assertEqual(self.replay(device="auto")["device"], "cuda")
        for setting, value, why in (
            ("OTHERS", MIB, "no GPU is idle"),
            ("CAPACITY", 4 * GIB, "the replay needs 5.82 GiB"),
            ("GPUS", 0, "cuInit"),
        ):
            replay = self.replay(device="auto", env={f"STANDIN_{setting}": str(value)})
            self.assertEqual(replay["device"], "sim")
            self.assertIn(why, replay["why_simulated"])


if __name__ == "__main__":
    main()
