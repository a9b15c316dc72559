"""Real Julia on a real driver, which it uses as CUDA.jl does."""

from gpu import GpuCase
from julia_jobs import JuliaJobs
from support import main


class Julia(JuliaJobs, GpuCase):
    def test_julia_stale(self):
        super().test_julia_stale()
        real = self.replay(device="cuda", status=1)
        self.assertEqual((real["outcome"], real["failure"]["status"]), ("illegal-address", 700))


if __name__ == "__main__":
    main()
