"""Each finding and its absence, on traces that tests/gpu recorded on a real GPU. See tests/data/README.md."""

import lzma
import shlex

from support import DATA, MIB, Case, main

# The findings above notes, with what each one's summary says.
EXPECTED = {
    "starved_handle": [
        ("starved-outside-pool", "error", "CUBLAS_STATUS_ALLOC_FAILED: cublasCreate needed 64 MiB", ".cpp:")
    ],
    "starved_plan": [("starved-outside-pool", "error", "CUFFT_", "starved_plan.py:7")],
    "solver_starved": [("starved-outside-pool", "error", "CUSOLVER_STATUS_INTERNAL_ERROR: cusolverDnCreate")],
    "fragmentation": [("fragmentation", "error", "500 MiB", "expandable_segments:True")],
    "gpt2_capped": [("fragmentation", "error", "763 MiB", "(backward, in transformers/loss/loss_utils.py:40)")],
    "out_of_capacity": [("out-of-capacity", "error", "out_of_capacity.py:7")],
    "allocator_unsupported": [("allocator-unsupported", "error", "cacheInfo")],
    "leak": [("leak", "warning", "leak.py:10 keeps 7.63 MiB more with each of 60 steps")],
    "graph_leak": [("leak", "warning", "graph-exec handles"), ("hidden-memory", "warning", "graphs took")],
    "hidden_stacks": [("hidden-memory", "warning", "kernel histogram", "hidden_stacks.cu:15")],
    "stream_cache": [("stream-cache", "warning", "8 streams")],
    "setting_ignored": [("setting-ignored", "warning", "expandable_segments:True", "setting_ignored.py:9")],
    "bad_index": [("illegal-address", "error", "in kernel scatter", "bad_index.cu:25")],
    "device_assert": [("device-assert", "error", "device_assert.py:7")],
    "stale_tensor": [("stale-pointer", "warning", "parameter 1 of kernel twice", "freed at")],
    "access_sticky_error": [
        ("illegal-address", "error", "after a use of memory that was freed at"),
        ("stale-pointer", "error", "async"),
    ],
    "access_stale_graph": [("illegal-address", "error", "cuGraphLaunch"), ("stale-pointer", "error", "in the graph")],
    "access_cuda_graphs": [],
    "workspace_search": [],
    "cuda_graphs": [],
    "every_library": [],
    "one_rank_nccl": [],
    "beside_another_process": [],
    "cupy_retries_a_plan": [],
    "rmm_pool": [],
    "rmm_arena": [],
    "rmm_starves": [("starved-outside-pool", "error", "CUSOLVER_STATUS_INTERNAL_ERROR", "pool_jobs.py:75")],
    "rmm_serves_pytorch": [("allocator-unsupported", "error", "cacheInfo", "pool_jobs.py:86")],
    "jax_growing": [],
    "jax_opaque": [],
    "jax_deep_step": [("out-of-capacity", "error", "32 MiB", "pool_jobs.py:133")],
    "jax_starves_pytorch": [("starved-outside-pool", "error", "outside JAX's pool", "pool_jobs.py:130")],
}
# What the framework itself counted: requests, the peak in use and the reserved peak.
STATISTICS = {
    "rmm_pool": ("rmm-pool", 900, 394_665_134, 775_925_760),
    "rmm_arena": ("rmm-arena", 900, 394_665_134, 2_147_483_648),
    "jax_growing": ("bfc", 1273, 606_623_488, 1_080_033_280),
}


class RealTraces(Case):
    def unpack(self, name):
        (self.folder / "trace.db").write_bytes(lzma.decompress((DATA / "traces" / f"{name}.db.xz").read_bytes()))

    def test_findings_and_a_ledger_that_closes(self):
        for name, findings in EXPECTED.items():
            with self.subTest(name):
                self.unpack(name)
                self.assertEqual(self.findings(), [finding[:2] for finding in findings])
                for finding in findings:
                    for command in self.finding(*finding)["replays"]:
                        outcome = "illegal-address" if "guard" in command else "ok"
                        self.assertEqual(self.replay(*shlex.split(command)[2:], status=None)["outcome"], outcome)
                self.assertLessEqual(self.report()["unexplained_bytes"], 8 * MIB)

    def test_each_failure_comes_back_in_a_simulation(self):
        outcomes = {
            "oom": "starved_handle starved_plan solver_starved fragmentation gpt2_capped out_of_capacity "
            "rmm_starves jax_starves_pytorch jax_deep_step",
            "unsupported": "allocator_unsupported rmm_serves_pytorch",
            "illegal-address": "access_sticky_error access_stale_graph",
        }
        for name in sorted(EXPECTED.keys() - {"jax_opaque"}):
            with self.subTest(name):
                self.unpack(name)
                expected = next((outcome for outcome, names in outcomes.items() if name in names.split()), "ok")
                self.assertEqual(self.replay(status=None)["outcome"], expected)

    def test_pools_and_their_replays_match_the_frameworks_statistics(self):
        for name, theirs in STATISTICS.items():
            with self.subTest(name):
                self.unpack(name)
                (pool,) = self.report()["pools"]
                in_use = pool["peak_in_use_bytes"] or pool["peak_requested_bytes"]
                self.assertEqual((pool["allocator"], pool["requests"], in_use, pool["peak_reserved_bytes"]), theirs)
                self.assertEqual(self.replay()["peak_reserved_bytes"], theirs[-1])

    def test_an_opaque_pool_has_the_same_totals(self):
        self.unpack("jax_opaque")
        (pool,) = self.report()["pools"]
        self.assertEqual((pool["opaque"], pool["requests"]), (True, 0))
        self.assertEqual((pool["peak_requested_bytes"], pool["peak_reserved_bytes"]), STATISTICS["jax_growing"][2:])
        self.assert_refused("replay", says="--jax-requests")

    def test_a_pool_that_starves_gets_a_smaller_size(self):
        for name, size in ("rmm_starves", "initial_pool_size=82143346688"), ("jax_starves_pytorch", "FRACTION=0.4548"):
            self.unpack(name)
            self.assertIn(size, self.finding("starved-outside-pool", "error")["fixes"][0])

    def test_notes(self):
        for name, kind in (
            ("every_library", "pinned-rounding"),
            ("beside_another_process", "other-process"),
            ("hidden_stacks", "unfreed"),
        ):
            self.unpack(name)
            self.finding(kind, "note")
        self.unpack("cuda_graphs")
        self.assertEqual(
            {finding["kind"] for finding in self.report()["findings"]} & {"pinned-rounding", "unfreed"}, set()
        )


if __name__ == "__main__":
    main()
