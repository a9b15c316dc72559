"""The rules of RMM's, XLA's and the driver's pools, and what holds for every strategy."""

import re

from histories import SNAPSHOTS, SnapshotCase, entry, freed, fresh
from support import DATA, GIB, MIB, REFERENCE, main

STRATEGIES = ["direct", "caching", "expandable", "cupy", "rmm-pool", "rmm-arena", "bfc", "async", "guard"]


class StrategyCase(SnapshotCase):
    def requests(self, script):
        """Imports words such as "a=8" (MiB), "b=4@1" (on a stream) and "-a@2" (a free on a stream), as an RMM log."""
        rows, live = ["Thread,Time,Action,Pointer,Size,Stream"], {}
        for number, word in enumerate(script.split(), 1):
            free, name, mib, stream = re.fullmatch(r"(-?)(\w+)(?:=([\d.]+))?(?:@(\d))?", word).groups()
            if not free:
                live[name] = f"{number << 36:#x},{int(float(mib) * MIB)}"
            rows.append(f"1,10:00:00.{number:06},{'free' if free else 'allocate'},{live[name]},0x{stream or 0}0")
        (self.folder / "log.csv").write_text("\n".join(rows) + "\n")
        self.gpumem("import", "log.csv")

    def peak(self, config="", *more):
        """In MiB; None where it runs out."""
        replay = self.replay(f"--strategy={self.strategy}", f"--config={config}", *more, status=None)
        return replay["peak_reserved_bytes"] / MIB if replay["outcome"] == "ok" else None


class Every(StrategyCase):
    def test_each_replays_each_uncapped_snapshot(self):
        paths = {path.name: path for path in [*REFERENCE.glob("snapshots/**/*.xz"), *SNAPSHOTS.glob("*.xz")]}
        for path in (path for name, path in paths.items() if "capped" not in name):
            self.gpumem("import", path)
            for strategy in STRATEGIES:
                with self.subTest(path=path.name, strategy=strategy):
                    replay = self.replay(f"--strategy={strategy}", "--capacity=80GiB")
                    self.assertEqual(replay["requests"], replay["recorded"]["requests"])

    def test_each_replays_recordings_of_other_frameworks(self):
        for name in ("cupy_retries_a_plan", "every_library", "one_rank_nccl"):
            for strategy in STRATEGIES:
                with self.subTest(name=name, strategy=strategy):
                    replay = self.replay(DATA / "traces" / f"{name}.db.xz", f"--strategy={strategy}", "--capacity=1T")
                    self.assertGreaterEqual(replay["requests"], replay["recorded"]["requests"])

    def test_each_waits_for_other_streams_before_it_fails(self):
        self.import_history([*fresh(0, 100), entry("free_requested", 0, 100), *fresh(100, 100)])
        for strategy in STRATEGIES:
            with self.subTest(strategy):
                self.assertEqual(self.replay(f"--strategy={strategy}", "--pool-limit=150M")["retries"], 1)

    def test_the_help_lists_them(self):
        listed = re.findall(r"^  (\S+) ", self.gpumem("replay", "--help").stdout.split("Strategies")[1], re.M)
        self.assertEqual(listed, STRATEGIES)

    def test_wrong_settings(self):
        self.requests("a=1")
        for strategy, config, says in (
            ("rmm-pool", "initial_pool_size:lots", "must be a size"),
            ("rmm-pool", "arena_size:1G", "its settings are initial_pool_size, maximum_pool_size"),
            ("rmm-arena", "arena_size:4K", "at least 1MiB"),
            ("bfc", "preallocate:maybe", "true or false"),
            ("bfc", "mem_fraction:75", "at most 1"),
            ("bfc", "mem_fraction:0.5", "give --capacity too"),
        ):
            self.assert_refused("replay", f"--strategy={strategy}", f"--config={config}", says=says)


class RmmPool(StrategyCase):
    strategy = "rmm-pool"

    def test_it_starts_with_half_of_what_is_free(self):
        self.requests("a=10")
        self.assertEqual((self.peak("", "--capacity=1G"), self.peak()), (512, 10))
        self.assertIn("--capacity gives a size", self.gpumem("replay", "--device=sim").stdout)
        failure = self.replay("--config=initial_pool_size:2G", "--capacity=1G", status=1)["failure"]
        self.assertEqual((failure["size_bytes"], failure["initial_segment"]), (2 * GIB, True))

    def test_growth(self):
        self.requests("a=64 b=2")
        self.assertEqual(self.peak("initial_pool_size:64M"), 128)
        self.assertEqual(self.peak("initial_pool_size:64M,maximum_pool_size:264M"), 164)
        self.assertEqual(self.peak("initial_pool_size:64M", "--capacity=90M"), 80)
        self.assertIsNone(self.peak("initial_pool_size:64M,maximum_pool_size:65M"))

    def test_idle_segments_make_room_below_the_maximum(self):
        self.requests("a=64 -a b=90")
        self.assertEqual(self.peak("initial_pool_size:64M,maximum_pool_size:100M"), 90)

    def test_a_block_goes_to_the_stream_that_frees_it(self):
        # On its own list, stream 1 finds only the large block, and splits what the last request needs.
        for stream, peak in ((1, 104), (0, 52)):
            self.requests(f"a=40 pin=2 b=10 -b -a@{stream} c=10@1 d=40")
            self.assertEqual(self.peak("initial_pool_size:52M"), peak)

    def test_lists_merge_before_it_grows(self):
        self.requests("a=10 b=10 -a@1 -b@2 c=20")
        self.assertEqual(self.peak("initial_pool_size:20M"), 20)


class RmmArena(StrategyCase):
    strategy = "rmm-arena"

    def test_its_size(self):
        self.requests("a=10 b=20 -a c=12")
        self.assertEqual((self.peak("", "--capacity=1G"), self.peak()), (512, 42))
        self.assertEqual((self.peak("arena_size:42M"), self.peak("arena_size:41M")), (42, None))

    def test_a_full_arena_is_told_from_a_full_gpu(self):
        self.requests("a=10 b=60")
        for strategy, capacity, own in (("rmm-arena", "100M", True), ("rmm-pool", "60M", False)):
            failure = self.replay(f"--strategy={strategy}", f"--capacity={capacity}", status=1)["failure"]
            self.assertEqual(failure["pool_at_maximum"], own)

    def test_it_takes_the_first_fit(self):
        self.requests("a=8 pin=2 b=4 end=2 -a -b c=4 d=8")
        self.assertEqual(self.peak(), 24)

    def test_streams_keep_their_superblocks_until_memory_runs_out(self):
        self.requests("a=0.5@1 b=0.5@2 -a -b c=4")
        self.assertEqual(self.peak(), 6)
        self.assertEqual(self.replay("--strategy=rmm-arena", "--config=arena_size:4M")["retries"], 1)


class Bfc(StrategyCase):
    strategy = "bfc"

    def test_preallocation(self):
        self.requests("a=10 b=20")
        self.assertEqual((self.peak("", "--capacity=1G"), self.peak()), (768, 30))
        self.assertEqual(self.peak("mem_fraction:0.1", "--capacity=1G"), 104)
        self.assertIsNone(self.peak("memory_limit:29M"))
        self.assertAlmostEqual(self.peak("memory_limit:1000M", "--capacity=850M"), 810, delta=0.01)

    def test_growth_doubles(self):
        self.requests("a=1 b=3 c=20 d=20 e=20")
        self.assertEqual(self.peak("preallocate:false"), 2 + 4 + 32 + 32 + 64)
        self.assertEqual(self.peak("allow_growth:true"), 2 + 4 + 32 + 32 + 64)

    def test_a_block_under_twice_the_size_is_not_split(self):
        self.requests("a=60 b=30")
        self.assertIsNone(self.peak("memory_limit:100M"))
        self.assertEqual(self.peak("memory_limit:100M,fragmentation_fraction:0.1"), 100)

    def test_garbage_collection(self):
        self.requests("a=30 -a b=60")
        self.assertIsNone(self.peak("preallocate:false,memory_limit:80M"))
        self.assertEqual(self.peak("preallocate:false,memory_limit:80M,garbage_collection:true"), 64)


class Async(StrategyCase):
    strategy = "async"

    def test_memory_moves_only_once_the_gpu_has_passed_its_free(self):
        for pause_us, peak in ((0, 224), (1_000_000, 160)):
            history = [*fresh(0, 64, time_us=1), *fresh(100, 32, time_us=1), *freed(0, 64)]
            self.import_history([*history, entry("alloc", 200, 128, time_us=1 + pause_us)])
            self.assertEqual(self.peak(), peak)

    def test_pytorchs_setting_chooses_it(self):
        self.import_history(fresh(0, 20))
        self.assertEqual(self.replay("--config=backend:cudaMallocAsync")["strategy"], "async")
        pasted = "--config=backend:cudaMallocAsync,max_split_size_mb:128,per_process_memory_fraction:0.5"
        self.assertEqual(self.replay(pasted, "--capacity=1G")["pool_limit_bytes"], 512 * MIB)
        self.assert_refused("replay", "--strategy=async", "--config=max_split_size_mb:128", says="has no setting")


if __name__ == "__main__":
    main()
