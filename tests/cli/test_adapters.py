"""RMM, JAX, a program's own profiler, NVTX and versions, against stand-ins that have the real names and layouts."""

from recorded import StandinCase
from support import BUILD, GIB, MIB, main

RMM = "import rmm.pylibrmm.memory_resource as rmm; start()"
JAX = "from jax._src.xla_bridge import backend; jax = backend(memory_fraction=0.25)"


class Rmm(StandinCase):
    def test_requests_streams_and_a_throw(self):
        pool = f"maximum_pool_size:{64 * MIB},initial_pool_size:{64 * MIB}"
        for layout, arena, strategy, settings in (
            ("rmm", False, "rmm-pool", pool),
            ("rmm", True, "rmm-arena", f"arena_size:{64 * MIB}"),
            ("old_rmm", False, "rmm-pool", pool),
        ):
            with self.subTest(layout=layout, arena=arena):
                source = f"""
                    {RMM}; rmm.make(64 * MIB, {arena})
                    a = rmm.take(1000)
                    b = rmm.take(MIB + 1, 77)
                    rmm.give(a, 1000, 77); rmm.give(b, MIB + 1)
                    print(rmm.take(65 * MIB)); alloc(5)
                """
                self.assertEqual(self.record_source(source, env={"RMM": layout}).stdout, "0\n")
                self.assertEqual(
                    self.query(
                        "SELECT size, r.line, r.stream, s.stream FROM requests r JOIN allocations USING (event, size) "
                        "JOIN sites s ON s.id = free_site"
                    ),
                    [(1000, 2, 0, 77), (MIB + 1, 3, 77, 0)],
                )
                self.assertEqual(
                    self.query("SELECT size, pool FROM driver_allocations"), [(64 * MIB, "rmm"), (5, "driver")]
                )
                (found,) = self.report()["pools"]
                self.assertEqual((found["allocator"], found["config"]), (strategy, settings))
                self.finding("out-of-capacity", "error", "65 MiB", "job.py:5", "may not grow")
                self.assertEqual(self.replay(status=1)["requests"], 2)

    def test_an_unknown_resource_is_called_opaque(self):
        self.assertIn("RMM's arena is opaque", self.record_source(RMM, env={"RMM": "old_rmm"}).stderr)

    def test_a_pool_near_the_whole_gpu_gets_a_size_that_works(self):
        source = f"""
            {RMM}; import sys; rmm.make(int(sys.argv[1]) or free_bytes() - 48 * MIB); rmm.take(MIB)
            sys.exit(not handle("cusolverDnCreate"))
        """
        self.record(*self.program(source), 0, status=1)
        fix = self.finding("starved-outside-pool", "error", "cusolverDnCreate", "job.py:2")["fixes"][0]
        size = int(fix.split("initial_pool_size=")[1].split(",")[0])
        self.assertGreater(size, 13 * GIB)
        self.record(*self.program(source), size)

    def test_an_initial_size_beyond_the_gpu_gets_one_that_works(self):
        for before, arena, key in ("", 0, "initial_pool_size"), ("rmm.make(MIB)", 1, "arena_size"):
            source = f"{RMM}; import sys; {before}\nsys.exit(not rmm.make(int(sys.argv[1]), {arena}))"
            self.record(*self.program(source), 20 * GIB, status=1)
            (fix,) = self.finding("out-of-capacity", "error", "20 GiB", "job.py:2", "RMM's initial size")["fixes"]
            size = int(fix.split(f"{key}=")[1].split(",")[0].rstrip(")"))
            self.assertGreater(size, 13 * GIB)
            self.record(*self.program(source), size)

    def test_one_pool_starves_another(self):
        self.record_source(f"{RMM}; rmm.make(12 * 2**30)\ntorch = Torch(); torch.init(); torch.empty(5 * 2**30)")
        self.assertIn("initial_pool_size=", self.finding("starved-outside-pool", "error", "job.py:2")["fixes"][0])
        self.assertEqual({pool["pool"] for pool in self.report()["pools"]}, {"rmm", "pytorch"})


class Jax(StandinCase):
    JOB = f"""
        {JAX}
        a = jax.take(100 * MIB + 1)
        b = jax.take(MIB); jax.give(a)
        jax.take(9 * 2**30, optional=True)
    """

    def record_jax(self, *options, more="", **settings):
        return self.gpumem("record", *options, *self.program(self.JOB + more), env=settings)

    def peaks(self):
        report = self.report()
        return report["requests"], report["peak_requested_bytes"], report["peak_reserved_bytes"]

    def test_by_default_the_pool_is_sampled(self):
        for build in ("xla", "stripped_xla"):
            with self.subTest(build):
                done = self.record_jax(XLA=build)
                self.assertEqual("sampled only at the start and the end" in done.stderr, build != "xla")
                self.assertEqual(self.peaks(), (0, 102 * MIB, 4 * GIB))
                self.assertEqual(self.query("SELECT name, opaque, final_requested_bytes FROM pools"), [("jax", 1, MIB)])
                self.assertEqual(self.findings(), [])
                self.assertIn("opaque, 102 MiB in use" if build == "xla" else "opaque", self.gpumem("report").stdout)

    def test_each_request_is_seen_in_the_real_pool(self):
        self.record_jax("--jax-requests")
        self.assertEqual(self.peaks(), (2, 101 * MIB + 1, 4 * GIB))
        self.assertEqual(self.query("SELECT line, free_event > 0 FROM requests"), [(2, 1), (3, None)])
        self.assertEqual(self.query("SELECT max(address) FROM events WHERE type = 'sample'"), [(102 * MIB,)])
        self.assertEqual(self.replay()["peak_reserved_bytes"], 4 * GIB)

    def test_a_stripped_build_has_its_allocator_changed(self):
        self.record_jax("--jax-requests", XLA="stripped_xla")
        self.assertEqual(self.query("SELECT size FROM requests WHERE size < ?", GIB), [(100 * MIB + 1,), (MIB,)])
        self.assertIn("changed its allocator", self.gpumem("report").stdout)

    def test_a_failure_in_an_opaque_pool(self):
        self.record_jax(more="    jax.take(4 * 2**30)")
        fixes = self.finding("out-of-capacity", "error", "job.py:5")["fixes"]
        self.assertIn("MEM_FRACTION", fixes[0])
        self.assertIn("--jax-requests", fixes[1])


class Neighbours(StandinCase):
    def test_a_profiler_shares_cupti_and_ranges_become_phases(self):
        done = self.record(BUILD / "tests" / "profiler")
        self.assertEqual(done.stdout, "0 1 2\n", "one subscriber, and it gets the entry and exit that it asked for")
        self.assertEqual(self.query("SELECT size FROM requests"), [(1000,), (2000,), (3000,)])
        self.assertEqual(
            self.query(
                "SELECT a.text, b.event - a.event FROM events a JOIN events b USING (address) "
                "WHERE a.type = 'phase-begin' AND b.type = 'phase-end' ORDER BY b.event"
            ),
            [("registered", 3), ("outer", 6), ("wide", 6)],
        )

    def test_another_tool_in_the_recorders_place_is_named(self):
        job = self.program("start(); handle('cublasCreate_v2')")
        done = self.record(*job[:-2], "env", "CUDA_INJECTION64_PATH=/opt/libToolsInjection64.so", *job[-2:])
        self.assertIn("libToolsInjection64.so took gpumem's place", done.stderr)
        self.assertFalse(self.report()["complete"])

    def test_listed_variables_and_versions_are_kept(self):
        (self.folder / "site-packages" / "cudf_cu13-26.10.0.dist-info").mkdir()
        source = "start(); handle('cublasCreate_v2'); print(make('cuDriverGetVersion'))"
        version = int(self.record_source(source, env={"CUDA_MODULE_LOADING": "EAGER", "HF_TOKEN": "secret"}).stdout)
        self.assertCountEqual(
            self.query("SELECT kind, name, value FROM facts WHERE name <> 'CUDA_VISIBLE_DEVICES'"),
            [
                ("environment", "CUDA_MODULE_LOADING", "EAGER"),
                ("driver", "cuda", f"{version // 1000}.{version % 1000 // 10}"),
                ("library", "cuBLAS", "13.1.2"),
                ("package", "cudf_cu13", "26.10.0"),
            ],
        )

    def test_a_framework_that_is_installed_in_any_folder(self):
        (self.folder / "vendor" / "rmm_cu13-26.10.0.dist-info").mkdir(parents=True)
        self.record_source(f"""
            exec(compile("def set_up(): start(); alloc(7)", "{self.folder}/vendor/rmm/rmm.py", "exec"))
            set_up()
        """)
        self.assertEqual(self.query("SELECT name, value FROM facts WHERE kind = 'package'"), [("rmm_cu13", "26.10.0")])
        self.assertEqual(self.query("SELECT function, line FROM requests"), [("<module>", 2)])


if __name__ == "__main__":
    main()
