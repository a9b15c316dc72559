"""A pool that is sized near the whole GPU starves what runs beside it. These must run alone."""

import re

from gpu import WORKLOADS, GpuCase, needs
from support import MIB, line_of, main
from test_full_gpu_rescue import RapidsCase, turn
from test_pools import JOBS, place


class Starved(GpuCase):
    @needs("rmm", "cupy")
    def test_rmm_starves(self):
        done = self.record_python(JOBS, "rmm_starves", status=1)
        self.assertIn("CUSOLVER_STATUS", done.stderr)
        finding = self.finding("starved-outside-pool", "error", "cusolverDnCreate", place("# starves"))
        size = re.search(r"initial_pool_size=(\d+)", finding["fixes"][0])[1]
        self.run_program(*self.python(JOBS, "rmm_starves", size))

    @needs("jax", "torch")
    def test_jax_starves_pytorch(self):
        self.record_python(JOBS, "jax_starves_pytorch", status=1)
        finding = self.finding("starved-outside-pool", "error", place("# crowded"))
        fraction = re.search(r"MEM_FRACTION=([\d.]+)", finding["fixes"][0])[1]
        self.run_program(*self.python(JOBS, "jax_starves_pytorch"), env={"XLA_PYTHON_CLIENT_MEM_FRACTION": fraction})

    def assert_released_by(self, job, call):
        self.record_python(JOBS, job, status=1)
        fix = self.finding("starved-outside-pool", "error")["fixes"][0]
        self.assertEqual(fix, f"release the idle memory just before that line: {call}")
        self.run_program(*self.python(JOBS, job, call))

    @needs("torch")
    def test_pytorch_over_driver(self):
        self.assert_released_by("pytorch_over_driver", "torch.cuda.empty_cache()")

    @needs("cupy")
    def test_cupy_over_driver(self):
        self.assert_released_by("cupy_over_driver", "cupy.cuda.MemoryAsyncPool().free_all_blocks()")


class Cuml(RapidsCase):
    def test_cuml_is_blamed_on_its_fit(self):
        job = WORKLOADS / "rapids.py"
        starved, mended = self.ready("script", "cudf,cuml.linear_model", job, ways=([], ["-o", "plain.db"]))
        with turn():
            self.assertNotIn("coefficients", self.finish_at_verdict(starved).stdout)
            verdict = self.finding("starved-outside-pool", "error", f"rapids.py:{line_of(job, '.fit(')}")
            self.assertEqual(self.report()["findings"][0], verdict)
            size = int(re.search(r"initial_pool_size=(\d+)", verdict["fixes"][0])[1])
            self.assertEqual(self.finish(mended, str(size // MIB), timeout=30).stdout, "coefficients [3. 1.]")
        self.assertEqual(self.findings("plain.db"), [])


if __name__ == "__main__":
    main()
