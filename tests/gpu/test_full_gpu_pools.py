"""A pool that is sized near the whole GPU starves what runs beside it. These must run alone."""

import re

from gpu import GpuCase, needs
from support import main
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


if __name__ == "__main__":
    main()
