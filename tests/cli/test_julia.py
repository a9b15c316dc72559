"""Julia's lines, and CUDA.jl's habits."""

from julia_jobs import JuliaJobs
from recorded import StandinCase
from support import main


class RealJulia(JuliaJobs, StandinCase):
    pass


if __name__ == "__main__":
    main()
