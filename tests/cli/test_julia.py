"""Julia's lines, and CUDA.jl's habits."""

import shutil

from julia_jobs import JuliaJobs
from recorded import STANDIN, StandinCase
from support import main


class RealJulia(JuliaJobs, StandinCase):
    def test_cupti_is_found_in_the_depot(self):
        driver, artifact = self.folder / "driver", self.folder / ".julia/artifacts/0123abcd/lib"
        shutil.copytree(STANDIN / "driver", driver)
        artifact.mkdir(parents=True)
        shutil.move(driver / "libcupti.so.13", artifact)
        self.env["LD_LIBRARY_PATH"] = self.env["LD_LIBRARY_PATH"].replace(str(STANDIN / "driver"), str(driver))
        self.env["HOME"] = str(self.folder)
        self.record_julia("lines.jl")
        self.assert_lines()


if __name__ == "__main__":
    main()
