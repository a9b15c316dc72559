"""Holds the model of PyTorch's allocator to a real one, on a GPU or over the stand-in driver."""

import json

# Under a limit that is tight enough for retries.
CHURN = """
    import contextlib, json, random, torch
    random.seed(2)
    torch.cuda.set_per_process_memory_fraction(655 * 2**20 / torch.cuda.mem_get_info()[1])
    kept = []
    def churn(steps):
        for step in range(steps):
            with contextlib.suppress(torch.cuda.OutOfMemoryError):
                size = random.randrange(1, 2 ** random.randrange(19, 28))
                kept.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            if len(kept) > 14:
                kept.pop(random.randrange(14))
    {body}
    print(json.dumps(torch.cuda.memory_stats()))
"""
# All requests have one stack, so the next that is served shows that the job got over a failure.
MEM_POOLS = """
    def stages():
        yield 100
        pools = torch.cuda.MemPool(), torch.cuda.MemPool(no_split=True)
        for pool in pools:
            with torch.cuda.use_mem_pool(pool):
                yield 40
        kept.clear()
        del pools, pool
        yield 50
    for steps in stages():
        churn(steps)
"""
UNCACHED = """
    import torch
    kept = [torch.empty(1000, dtype=torch.uint8, device="cuda")]
    getattr(torch.cuda.memory, "caching_allocator_enable", bool)(False)
    kept.append(torch.empty(3000, dtype=torch.uint8, device="cuda"))
"""
# Each with the first release that is tested with it.
SETTINGS = {
    "roundup_power2_divisions:[4:1,16:2,32:16,>:1]": (2, 2),
    "max_split_size_mb:40,garbage_collection_threshold:0.5": (2, 2),
    "max_split_size_mb:64,large_segment_size_mb:64": (2, 11),
    "max_split_size_mb:32,max_non_split_rounding_mb:80,large_segment_size_mb:12": (2, 11),
    "expandable_segments:True,large_segment_size_mb:12": (2, 11),
    "expandable_segments:True,expandable_segments_reserve:0.15G": (2, 16),
}


class Rules:
    """For a case with `releases()`, which maps each PyTorch to its (major, minor), and `run_release()`."""

    def assert_replay_repeats(self, release, body, config):
        theirs = json.loads(self.run_release(release, CHURN.format(body=body), config).stdout)
        replay = self.replay(status=None)
        self.assertEqual(
            (replay["requests"], replay["peak_reserved_bytes"], replay["repeats_recording"]),
            (theirs["allocation.all.allocated"], theirs["reserved_bytes.all.peak"], True),
        )
        self.assertEqual([each for each in replay["warnings"] if "setting" in each], [])

    def test_the_model_repeats_each_setting(self):
        for release, number in self.releases().items():
            for config in (config for config, since in SETTINGS.items() if number >= since):
                with self.subTest(release=release, config=config):
                    self.assert_replay_repeats(release, "churn(400)", config)

    def test_the_model_repeats_mem_pools(self):
        for release in (release for release, number in self.releases().items() if number >= (2, 11)):
            with self.subTest(release):
                self.assert_replay_repeats(release, MEM_POOLS, "")

    def test_no_way_around_the_cache_loses_a_request(self):
        for release in self.releases():
            for value in ("false", "1"):
                with self.subTest(release=release, value=value):
                    self.run_release(release, UNCACHED, "", env={"PYTORCH_NO_CUDA_MEMORY_CACHING": value})
                    self.assertEqual(self.query("SELECT line FROM lifetimes WHERE size IN (1000, 3000)"), [(2,), (4,)])
