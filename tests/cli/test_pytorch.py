"""The PyTorch adapter, against stand-ins that have PyTorch's names and layouts."""

from recorded import StandinCase
from support import GIB, MIB, main


class Adapter(StandinCase):
    def test_requests_frees_and_pool_events(self):
        for layout in ("NEW_PYTORCH", "OLD_PYTORCH"):
            with self.subTest(layout):
                source = f"""
                    torch = Torch("{layout}"); torch.init()
                    torch.set_percent(50)
                    a = torch.empty(12 * MIB + 1)
                    b = torch.empty(30 * MIB)
                    torch.free(a, False); torch.free(b, True)
                    torch.use_pool(7); torch.empty(40 * MIB); torch.use_pool(0)
                    torch.empty_cache()
                    torch.configure(b"max_split_size_mb:512,pinned_use_background_threads:True")
                    torch.empty(10 * MIB)
                    print(torch.set_percent(200))
                """
                done = self.record_source(source, env={"PYTORCH_CUDA_ALLOC_CONF": "backend:native"})
                self.assertEqual(done.stdout, "-1\n", "an exception passes through the wrappers")
                self.assertEqual(
                    self.query("SELECT size, line, private_pool, complete_event - free_event > 1 FROM requests"),
                    [
                        (12 * MIB + 1, 3, None, 0),
                        (30 * MIB, 4, None, 0),
                        (40 * MIB, 6, 7, None),
                        (10 * MIB, 9, None, None),
                    ],
                )
                self.assertEqual(
                    self.query(
                        "SELECT type, coalesce(size, text, line) FROM events JOIN places USING (site) "
                        "WHERE type IN ('limit', 'settings', 'empty-cache')"
                    ),
                    [
                        ("limit", 8 * GIB),
                        ("settings", "backend:native"),
                        ("empty-cache", 7),
                        ("settings", "max_split_size_mb:512,pinned_use_background_threads:True"),
                    ],
                )
                self.assertEqual(
                    self.query("SELECT DISTINCT pool FROM driver_allocations WHERE kind = 'plain'"), [("pytorch",)]
                )
                report = self.report()
                self.assertEqual(
                    (report["requests"], report["peak_reserved_bytes"], report["final_reserved_bytes"]),
                    (4, 84 * MIB, 50 * MIB),
                )
                self.assertTrue(self.replay()["repeats_recording"])

    def test_a_deferred_free_counts_until_it_completes(self):
        self.record_source(
            "torch = Torch(); torch.init(); torch.free(torch.empty(MIB), True); alloc(1); torch.empty(1)"
        )
        self.assertEqual(self.query("SELECT complete_event - free_event > 1 FROM requests WHERE size = ?", MIB), [(1,)])

    def test_a_retry_is_replayed_where_the_driver_refused_what_it_called_free(self):
        self.env |= {"STANDIN_RETRIES": "1", "STANDIN_FAIL": "cuMemAlloc_v2:2:2"}
        self.record_source(
            "torch = Torch(); torch.init(); torch.free(torch.empty(free_bytes() - 4 * MIB), False); torch.empty(512)"
        )
        self.assertEqual(self.query("SELECT size, free_bytes FROM failures"), [(2 * MIB, 4 * MIB)])
        self.assertTrue(self.replay()["repeats_recording"])

    def test_backward_requests_go_to_their_forward_line(self):
        done = self.record_source("""
            torch = Torch(); torch.init()
            first = torch.forward()
            second = torch.forward()
            print(torch.backward(second, 100), torch.backward(first, 200), torch.backward(-1, 300))
        """)
        self.assertEqual(done.stdout, "0 0 0\n", "each reference to a node is given back")
        lines = [(line["location"], line["bytes"]) for line in self.report()["pools"][0]["peak_lines"]]
        self.assertEqual(lines, [("backward pass", 300), ("job.py:2 (backward)", 200), ("job.py:3 (backward)", 100)])

    def test_one_thread_runs_many_nodes(self):
        self.record_source("""
            torch = Torch(); torch.init()
            torch.forward()
            torch.forward()
            torch.forward(); torch.backward_all(100)
        """)
        inside = self.query("SELECT size, line FROM requests WHERE backward ORDER BY size")
        self.assertEqual(inside, [(100, 2), (200, 3), (300, 4)])
        outside = self.query("SELECT size FROM requests WHERE NOT backward ORDER BY size")
        self.assertEqual(outside, [(101,), (201,), (301,)])
        unwound = self.query("SELECT DISTINCT backward, native_stack IS NOT NULL FROM sites WHERE kind = 'request'")
        self.assertCountEqual(unwound, [(0, 1), (1, 0)])

    def test_pytorch_loaded_after_cuda_started(self):
        self.record_source(
            "start(); alloc(5); torch = Torch(); torch.init(); torch.set_percent(25); torch.empty(10 * MIB)"
        )
        (pool,) = self.report()["pools"]
        self.assertEqual(
            (pool["pool"], pool["requests"], pool["peak_reserved_bytes"], pool["pool_limit_bytes"]),
            ("pytorch", 1, 10 * MIB, 4 * GIB),
        )

    def test_requests_are_recorded_without_cupti(self):
        self.record_source(
            "torch = Torch(); torch.init(); torch.empty(MIB)", env={"GPUMEM_CUPTI": "/no/such/libcupti.so"}
        )
        self.assertEqual(self.query("SELECT kind, size FROM lifetimes"), [("request", MIB)])

    def test_an_unknown_layout_leaves_the_driver_layer(self):
        done = self.record_source("torch = Torch('NO_TRACKER'); torch.init(); torch.empty(MIB)")
        self.assertIn("warning: PyTorch's requests are not recorded", done.stderr)
        self.assertEqual(self.query("SELECT kind, size FROM requests"), [("plain", 2 * MIB)])

    def test_a_pluggable_allocator_shows_through_the_driver(self):
        done = self.record_source("torch = Torch(); torch.plug_in(); torch.init(); torch.empty(MIB)")
        self.assertNotIn("warning", done.stderr)
        self.assertEqual(self.query("SELECT kind, size FROM requests"), [("plain", MIB)])

    def test_a_full_gpu_fails_the_same_way_in_the_replay(self):
        self.record_source("torch = Torch(); torch.init(); torch.empty(15 * 2**30)\ntorch.empty(800 * MIB)")
        for device in ("sim", "cuda"):
            failure = self.replay(device=device, status=1)["failure"]
            self.assertEqual((failure["line"], failure["as_recorded"], failure["outside_bytes"]), (2, True, 300 * MIB))
        self.assertEqual(self.replay("--capacity=17GiB")["recorded_failures_passed"], 1)


if __name__ == "__main__":
    main()
