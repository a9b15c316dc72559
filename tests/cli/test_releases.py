"""What differs between PyTorch's releases, and what is said of a release or a setting that is unknown.

test_pytorch_releases.py holds the same rules to the real libraries.
"""

import json

from histories import SnapshotCase, freed, fresh
from recorded import StandinCase
from support import MIB, main

VARIABLE = "PYTORCH_CUDA_ALLOC_CONF"
TORCH = "torch = Torch(); torch.init()"
# Each block is a little larger than the last, so a caching pool never reuses one.
GROWING = f"{TORCH}; [torch.free(torch.empty(n * 100 * MIB), False) for n in range(1, 9)]"


class ReleaseCase(StandinCase, SnapshotCase):
    def call_it(self, version, package="torch"):
        self.query("DELETE FROM facts WHERE name = ?", package)
        self.query("INSERT INTO facts (process, kind, name, value) VALUES (1, 'package', ?, ?)", package, version)

    def peak(self, config, *arguments):
        return self.replay("--strategy=caching", f"--config={config}", *arguments)["peak_reserved_bytes"] / MIB

    def tune(self):
        return json.loads(self.gpumem("tune", "--device=sim", "--format=json").stdout)


class Settings(ReleaseCase):
    def test_the_last_named_interval_keeps_its_divisions(self):
        self.import_history(fresh(0, 130) + fresh(1024, 260))
        config = "roundup_power2_divisions:[128:2,>:8]"
        self.assertEqual(self.peak(config), 192 + 288)
        self.call_it("2.9.1")
        self.assertEqual(self.peak(config), 144 + 288)

    def test_an_oversize_block_may_be_a_large_segment_too_large(self):
        self.import_history(fresh(0, 200) + freed(0, 200) + fresh(1024, 150))
        self.assertEqual(self.peak("max_split_size_mb:100"), 350)
        self.assertEqual(self.peak("max_split_size_mb:100,large_segment_size_mb:64"), 200)
        self.assertEqual(self.peak("max_split_size_mb:100,max_non_split_rounding_mb:12,large_segment_size_mb:12"), 350)

    def test_no_request_is_larger_than_the_reserve(self):
        self.import_history(fresh(0, 600))
        for reserve, outcome in (("1G", "ok"), ("0.5G", "oom"), ("0.5", "ok"), ("0.1", "oom"), ("nonsense", "ok")):
            config = f"--config=expandable_segments:True,expandable_segments_reserve:{reserve}"
            self.assertEqual(self.replay(config, "--capacity=4GiB", status=None)["outcome"], outcome, reserve)

    def test_the_line_to_paste_keeps_what_tune_does_not_choose(self):
        own = "expandable_segments_reserve:40G,expandable_segments_reserve_by_class:[a:0.5,b:2G]"
        self.record_source(GROWING, env={VARIABLE: f"max_split_size_mb:64,{own}"})
        self.assertEqual(self.tune()["apply"], f"export {VARIABLE}='expandable_segments:True,{own}'")

    def test_a_reserve_that_is_too_small_rules_out_expandable_segments(self):
        self.record_source(GROWING, env={VARIABLE: "expandable_segments_reserve:0.5G"})
        outcomes = {each["outcome"] for each in self.tune()["candidates"] if each["strategy"] == "expandable"}
        self.assertEqual(outcomes, {"oom"})

    def test_config_takes_the_whole_line(self):
        self.record_source(GROWING, env={VARIABLE: "max_split_size_mb:64,pinned_num_register_threads:8"})
        advice = self.tune()
        for line in (
            advice["apply"],
            advice["apply"].removeprefix("export "),
            '  PYTORCH_ALLOC_CONF="expandable_segments:True"\n',
        ):
            replay = self.replay(f"--config={line}")
            self.assertEqual(replay["peak_reserved_bytes"], advice["candidates"][0]["peak_reserved_bytes"], line)
        self.assertEqual(self.replay(f"--config=unset {VARIABLE}")["peak_reserved_bytes"], 3600 * MIB)
        self.assert_refused("replay", f"--config={VARIABLE}=split:1", says="has no setting 'split'")


class PrivatePools(ReleaseCase):
    def test_a_mem_pool_may_release_the_cache_and_a_capture_may_not(self):
        job = "torch.free(torch.empty(600 * MIB), False); torch.use_pool(1); torch.empty(700 * MIB)"
        for layout, outcome in (("NEW_PYTORCH", "ok"), ("OLD_PYTORCH", "oom")):
            self.record_source(f"torch = Torch('{layout}'); torch.init(); {job}")
            self.assertEqual(self.replay("--pool-limit=1GiB", status=None)["outcome"], outcome)
        self.record_source(f"{TORCH}; {job}")
        self.query("UPDATE events SET text = 'may-not-release' WHERE text = 'may-release'")
        self.assertEqual(self.replay("--pool-limit=1GiB", status=1)["outcome"], "oom")

    def test_no_split_and_an_allocator_of_its_own(self):
        job = "torch.use_pool(1); torch.empty(2 * MIB); torch.empty(2 * MIB); torch.empty(30 * MIB)"
        for no_split, own, config, peak in (
            (0, 0, "", 50),
            (1, 0, "", 70),
            (0, 0, "expandable_segments:True", 40),
            (0, 1, "expandable_segments:True", 50),
        ):
            self.record_source(f"{TORCH}; torch.make_pool(1, {no_split}, {own}); {job}")
            self.assertEqual(self.peak(config), peak, (no_split, own, config))

    def test_idle_private_pools_are_named_as_the_cause(self):
        self.record_source(f"""
            {TORCH}; torch.use_pool(1); torch.free(torch.empty(15 * 2**30), False); torch.use_pool(0)
            torch.empty(2**30); raise SystemExit(1)
        """, status=1)  # fmt: skip
        finding = self.finding("out-of-capacity", "error", "private pools keep 15 GiB idle")
        self.assertIn("MemPool", finding["fixes"][0])


class WithoutTheCache(ReleaseCase):
    def test_the_variable_is_read_as_each_release_reads_it(self):
        for layout, value, kind in (
            ("NEW_PYTORCH", "", "request"),
            ("NEW_PYTORCH", "false", "request"),
            ("NEW_PYTORCH", "1", "plain"),
            ("OLD_PYTORCH", "0", "plain"),
        ):
            source = f"torch = Torch('{layout}'); torch.init(); torch.empty(1000)"
            done = self.record_source(source, env={"PYTORCH_NO_CUDA_MEMORY_CACHING": value})
            self.assertNotIn("warning", done.stderr)
            self.assertEqual(self.query("SELECT kind, size FROM requests"), [(kind, 1000)], (layout, value))

    def test_a_cache_that_is_off_from_the_start(self):
        done = self.record_source(f"{TORCH}; torch.enable_cache(False); torch.empty(1000); torch.empty(3000)")
        self.assertNotIn("warning", done.stderr)
        self.assertEqual(self.query("SELECT size FROM requests"), [(1000,), (3000,)])

    def test_a_cache_that_is_turned_off_later(self):
        done = self.record_source(f"{TORCH}; torch.empty(MIB); torch.enable_cache(False)\ntorch.empty(100 * MIB)")
        self.assertIn("caching_allocator_enable(False)", done.stderr)
        self.assertEqual(
            self.query("SELECT size, line FROM driver_allocations WHERE size > ?", 2 * MIB), [(100 * MIB, 2)]
        )
        self.assertEqual(self.owners()["pytorch"], 2 * MIB)


class Profiler(ReleaseCase):
    def test_it_subscribes_through_ctypes_before_or_after_cuda_starts(self):
        source = """
            cupti, handle, calls = ctypes.CDLL("libcupti.so.13"), ctypes.c_void_p(), []
            subscribe, count = cupti.cuptiSubscribe, ctypes.CFUNCTYPE(None)(lambda: calls.append(1))
            {before}; status = subscribe(ctypes.byref(handle), count, None); start()
            cupti.cuptiEnableDomain(1, handle, 1); alloc(1000); cupti.cuptiFinalize(); alloc(2000)
            print(status, len(calls))
        """
        for before in ("start()", "pass"):
            done = self.record_source(source.format(before=before))
            self.assertEqual(done.stdout, "0 2\n")
            self.assertEqual(self.query("SELECT size FROM requests"), [(1000,), (2000,)])


class Unknowns(ReleaseCase):
    def warnings(self):
        """Of each verb whose results rest on a model."""
        fit = json.loads(self.gpumem("fit", "--format=json", "1=small.db", "2=trace.db").stdout)
        return [" ".join(each) for each in (self.replay()["warnings"], self.tune()["warnings"], fit["warnings"])] + [
            self.gpumem("report").stdout
        ]

    def record_two_sizes(self, **options):
        self.record_source(f"{TORCH}; torch.empty(100 * MIB)", **options)
        (self.folder / "trace.db").rename(self.folder / "small.db")
        self.record_source(f"{TORCH}; torch.empty(200 * MIB)", **options)

    def test_a_newer_release(self):
        self.record_two_sizes()
        for version, flagged in (("2.11.0+cu130", False), ("9.1.0a0+git1234", True)):
            self.call_it(version)
            self.assertEqual([f"PyTorch {version} is newer" in each for each in self.warnings()], [flagged] * 4)
        self.assertEqual(self.replay("--strategy=cupy")["warnings"], [])

    def test_an_unknown_setting_or_value(self):
        for setting in ("shrink_eagerly:True", "expandable_segments:Sometimes"):
            self.record_two_sizes(env={VARIABLE: f"pinned_new_thing:1,max_split_size_mb:64,{setting}"})
            for text in self.warnings():
                self.assertIn(f"does not know the setting {setting} and", text)


if __name__ == "__main__":
    main()
