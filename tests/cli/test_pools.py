"""RMM's pools when they are made in C++, TensorFlow's pool and JAX's growing one, against stand-ins."""

import re
import signal

from recorded import StandinCase
from support import BUILD, GIB, MIB, ROOT, line_of, main

PROGRAM = BUILD / "tests" / "rmm_program"


def line(marker):
    return line_of(ROOT / "tests" / "programs" / "rmm_program.cpp", marker)


class PoolCase(StandinCase):
    def pools(self):
        return [(pool["pool"], pool["allocator"], pool["config"]) for pool in self.report()["pools"]]

    def requests(self):
        return self.query("SELECT size, line, free_event > 0 FROM requests ORDER BY event")

    def assert_replays(self, reserved):
        self.assertEqual((self.report()["peak_reserved_bytes"], self.replay()["peak_reserved_bytes"]), (reserved,) * 2)


class RmmFromCpp(PoolCase):
    def test_a_pool(self):
        self.assertNotIn("warning", self.record(PROGRAM, "pool", 256).stderr)
        self.assertEqual(self.requests(), [(1000, line("// small"), 1), (100 * MIB, line("// large"), None)])
        self.assertEqual(
            self.pools(), [("rmm", "rmm-pool", f"maximum_pool_size:{256 * MIB},initial_pool_size:{256 * MIB}")]
        )
        self.assert_replays(256 * MIB)

    def test_an_arena(self):
        self.assertNotIn("warning", self.record(PROGRAM, "arena", 256).stderr)
        self.assertEqual(self.requests(), [(1000, line("// from the arena"), 1)])
        self.assertEqual(self.pools(), [("rmm", "rmm-arena", f"arena_size:{256 * MIB}")])
        self.assert_replays(256 * MIB)

    def test_a_pool_that_starts_empty(self):
        self.record(PROGRAM, "empty", 256)
        self.assertEqual(self.requests(), [(1000, line("// small"), 1)])
        self.assertEqual(self.pools(), [("rmm", "rmm-pool", f"maximum_pool_size:{256 * MIB},initial_pool_size:0")])

    def test_a_pool_inside_another_is_one_of_its_requests(self):
        self.record(PROGRAM, "nested", 256)
        self.assertEqual([size for size, _, _ in self.requests()], [8 * MIB, 1000])
        self.assert_replays(256 * MIB)

    def test_each_fix_is_in_cpp_and_works(self):
        for kind, size, says in (
            ("pool", 64, "may not grow"),
            ("pool", 20480, "initial size"),
            ("arena", 20480, "initial size"),
        ):
            with self.subTest(kind=kind, size=size):
                self.record(PROGRAM, kind, size, status=1)
                fix = self.finding("out-of-capacity", "error", "rmm_program.cpp:", says)["fixes"][0]
                found = re.search(
                    rf"rmm::mr::{kind}_memory_resource {kind}{{rmm::mr::cuda_memory_resource{{}}, (\d+)", fix
                )
                self.record(PROGRAM, kind, int(found[1]) // MIB)

    def test_a_pool_that_met_its_maximum_is_freed_of_it(self):
        self.record(PROGRAM, "pool", 64, status=1)
        growing, capped = self.finding("out-of-capacity", "error")["fixes"][:2]
        self.assertIn(f"cuda_memory_resource{{}}, {328 * MIB}}};", growing)
        self.assertIn(f"cuda_memory_resource{{}}, {328 * MIB}, {328 * MIB}}};", capped)

    def test_a_failure_that_nothing_catches(self):
        self.record(PROGRAM, "pool", 64, "uncaught", status=-signal.SIGABRT)
        self.finding("out-of-capacity", "error", "100 MiB", f"rmm_program.cpp:{line('// large')}")

    def test_tune_speaks_cpp(self):
        self.record(PROGRAM, "pool", 4096)
        said = self.gpumem("tune").stdout
        self.assertIn("rmm::mr::", said)
        self.assertNotIn("rmm.", said)

    def test_libraries_that_are_loaded_after_cuda_has_started(self):
        load = "ctypes.CDLL(os.environ['STANDIN'] + '/rmm/{}')".format
        for first, known in (f"{load('librmm.so')}; start()", True), ("start()", False):
            with self.subTest(first):
                done = self.record_source(f"""
                    {first}; client = {load("memory_resource.so")}
                    call(client, "rmm_make", 64 * MIB, False)
                    call(client, "rmm_give", call(client, "rmm_take", 1000, 0), 1000, 0)
                """)
                self.assertEqual(self.requests(), [(1000, 3, 1)])
                self.assertEqual("maximum_pool_size" in self.pools()[0][2], known)
                self.assertEqual("maximum size of its first pool is not known" in done.stderr, not known)
                self.assert_replays(64 * MIB)


class Tables(PoolCase):
    def setUp(self):
        super().setUp()
        package = self.folder / "site-packages" / "cudf" / "core"
        package.mkdir(parents=True)
        (package / "frame.py").write_text(
            "from standin import *\n"
            "def copy(columns):\n"
            "    return all([alloc(512 * MIB) for _ in range(columns)])\n"
            "def join():\n"
            "    free(alloc(MIB)); free(alloc(2 * MIB)); free(alloc(3 * MIB))\n"
            "    return alloc(16 * MIB)\n"
        )

    def test_the_columns_of_one_operation_are_no_steps(self):
        self.record_source("from cudf.core import frame; start(); exit(not frame.copy(40))", status=1)
        self.assertEqual([kind for kind, severity in self.findings() if severity != "note"], ["out-of-capacity"])

    def test_a_loop_of_one_operation_has_steps(self):
        self.record_source("from cudf.core import frame; start()\nfor _ in range(12): frame.join()")
        self.finding("leak", "warning", "job.py:2", "16 MiB more with each of 12 steps")


class TensorFlow(PoolCase):
    def test_each_request_has_the_line_that_ran_it_or_its_graph(self):
        for first in ("pass", "start()"):
            with self.subTest(first):
                self.record_source(f"""
                    {first}; import tensorflow as tf; tf.start(2**30)
                    a = tf.eager(1000)
                    tf.graph(5 * MIB); tf.drop(a)
                """)
                self.assertEqual(self.requests(), [(1000, 2, 1), (5 * MIB, 3, None)])
                self.assertEqual(self.query("SELECT DISTINCT operator FROM tensors"), [("dense/MatMul",)])
                settings = f"memory_limit:{GIB},allow_growth:false,garbage_collection:true,spatial_partitioning:false"
                self.assertEqual(self.pools(), [("tensorflow", "bfc", settings)])
                self.assert_replays(GIB)

    def test_the_layers_of_a_graph_are_no_steps(self):
        self.record_source("import tensorflow as tf; tf.start(2**30); exit(not tf.model(32 * MIB, 40))", status=1)
        self.assertEqual([kind for kind, severity in self.findings() if severity != "note"], ["out-of-capacity"])

    def test_the_calls_of_a_graph_are_steps(self):
        self.record_source("""
            import tensorflow as tf; tf.start(2**30)
            for _ in range(20):
                for output in tf.model(2 * MIB, 12)[1:]: tf.drop(output)
        """)
        self.finding("leak", "warning", "job.py:3", "2 MiB more with each of 20 steps")

    def test_a_graph_whose_first_operation_runs_only_once_has_steps(self):
        self.record_source("""
            import tensorflow as tf; tf.start(2**30)
            for step in range(30):
                for output in tf.model(2 * MIB, 4, first=step > 0)[1:]: tf.drop(output)
        """)
        self.finding("leak", "warning", "job.py:3", "2 MiB more with each of")

    def test_other_operations_do_not_make_up_for_one_that_failed(self):
        self.record_source(
            "import tensorflow as tf; tf.start(2**30); exit(not all([tf.graph(n * MIB) for n in (600, 600, 1)]))",
            status=1,
        )
        self.finding("out-of-capacity", "error", "600 MiB")

    def test_it_shares_a_process_with_jax(self):
        job = self.program("""
            import tensorflow as tf; from jax._src.xla_bridge import backend
            tf.start(2**30); jax = backend(memory_fraction=0.25); tf.eager(1000); jax.take(2000)
        """)
        self.gpumem("record", "--jax-requests", *job)
        self.assertEqual(self.query("SELECT pool, size FROM requests"), [("tensorflow", 1000), ("jax", 2000)])

    def test_each_fix_is_a_limit_that_works(self):
        source = "import sys, tensorflow as tf; tf.start(int(sys.argv[1]) * MIB)\nsys.exit(not ({}))"
        for kind, limit, job in (
            ("out-of-capacity", 1024, "tf.graph(700 * MIB) and tf.graph(600 * MIB)"),
            ("starved-outside-pool", 16050, "tf.eager(MIB) and handle('cusolverDnCreate')"),
        ):
            with self.subTest(kind):
                program = self.program(source.format(job))
                self.record(*program, limit, status=1)
                fix = self.finding(kind, "error", "job.py:2")["fixes"][0]
                self.record(*program, re.search(r"LogicalDeviceConfiguration\(memory_limit=(\d+)\)", fix)[1])


class GrowingJax(PoolCase):
    def test_its_start_and_its_end_are_recorded(self):
        job = self.program("from jax._src.xla_bridge import backend; backend(memory_fraction_policy='0.75+').take(MIB)")
        self.gpumem("record", "--jax-requests", *job)
        self.assertEqual(self.pools()[0][2], f"preallocate:true,mem_fraction:0.75+,memory_limit:{12 * GIB}-{16 * GIB}")
        self.assert_replays(12 * GIB)


if __name__ == "__main__":
    main()
