"""Julia's lines, and CUDA.jl's habits."""

import lzma
import shutil

from julia_jobs import JuliaJobs, JuliaReports
from recorded import STANDIN, StandinCase
from support import DATA, Case, main


class RealTraces(JuliaReports, Case):
    def test_each_program(self):
        for check in (name for name in vars(JuliaReports) if name.startswith("assert_")):
            with self.subTest(check):
                stored = DATA / "runtimes" / f"julia_{check.removeprefix('assert_')}.db.xz"
                (self.folder / "trace.db").write_bytes(lzma.decompress(stored.read_bytes()))
                getattr(self, check)()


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
