"""The archive, here and on a real glibc 2.28, which is RHEL 8's."""

import unittest

from installed import DEPS, InstalledCase
from support import BUILD, ROOT, main
from test_rmm_log import LOG

OLD_GLIBC = DEPS / "conda/x86_64-conda-linux-gnu/sysroot/lib64"


class Archive(InstalledCase):
    def test_the_main_job(self):
        self.assert_works(self.unpack_archive())

    def test_the_check_of_symbol_versions(self):
        check, prefix = ROOT / "packaging/check-portable", self.unpack_archive()
        self.run_program(check, prefix, "2.28")
        self.assertIn("needs GLIBC_2.14", self.run_program(check, prefix, "2.5", status=1).stderr)
        self.assertIn("needs libcuda", self.run_program(check, BUILD / "tests/standin", "9", status=1).stderr)

    def test_the_guests_export_only_their_entry_points(self):
        libraries = (self.unpack_archive() / "lib/gpumem").glob("*.so")
        symbols = self.run_program("nm", "-DAP", "--defined-only", *libraries).stdout.splitlines()
        self.assertTrue(symbols)
        for symbol in symbols:
            self.assertRegex(symbol, r": (gpumem_\w+|la_\w+|Initialize\w+|unw_backtrace) ")


@unittest.skipUnless(OLD_GLIBC.is_dir(), "needs glibc 2.28, which scripts/setup conda takes from conda-forge")
class OldGlibc(InstalledCase):
    def setUp(self):
        super().setUp()
        prefix = self.unpack_archive()
        self.use(prefix)
        self.move_to_old_glibc(prefix / "bin/gpumem")
        self.env["LD_LIBRARY_PATH"] = str(self.folder)
        self.env["ZIG_GLOBAL_CACHE_DIR"] = str(DEPS / "zig/cache")
        self.link("libcuda.so.1", "standin_cuda")
        for file, target in (("libcupti.so.13", "cupti"), ("libnvidia-ml.so.1", "nvml"), ("libcublas.so.13", "cublas")):
            self.link(file, f"standin_{target}", "libcuda.so.1")

    def move_to_old_glibc(self, program):
        self.run_program("patchelf", "--set-interpreter", OLD_GLIBC / "ld-2.28.so", program)
        self.run_program("patchelf", "--force-rpath", "--set-rpath", OLD_GLIBC, program)

    def link(self, file, target, *libraries):
        """Links one of the tests' own targets again, as the archive's are."""
        objects = [*BUILD.glob(f"tests/**/{target}.dir/**/*.o"), BUILD / "portable/old_glibc.o"]
        kind = ["-shared", f"-Wl,-soname,{file}"] if ".so" in file else ["-pie"]
        zig = [DEPS / "zig/ziglang/zig", "cc", "-target", "x86_64-linux-gnu.2.28", "-O2", "-g", "-rtlib=none"]
        self.run_program(*zig, *kind, *objects, *libraries, "-o", file)
        if ".so" not in file:
            self.move_to_old_glibc(file)
        return self.folder / file

    def test_the_main_job(self):
        self.assertRegex(self.gpumem("doctor").stdout, r"ok +glibc +2\.28(.|\n)*ok +CUPTI")
        self.assert_sample_recorded(self.link("allocations", "allocations", "libcuda.so.1"))
        self.assertEqual(self.replay()["outcome"], "ok")
        self.assertEqual(self.replay(ROOT / "samples/train.db", "--strategy=expandable")["outcome"], "ok")
        self.assert_watch_draws(ROOT / "samples/train.db")

    def test_a_log_in_utf16_needs_none_of_glibcs_modules(self):
        (self.folder / "log.csv").write_text(LOG, "utf-16")
        self.assertEqual(self.report("log.csv")["requests"], 4)

    def test_a_starved_library_gives_its_status(self):
        program = self.link("starves", "starves_now", "libcublas.so.13", "libcuda.so.1")
        self.record(program, status=None)
        self.finding("starved-outside-pool", "error", "cublasCreate", "CUBLAS_STATUS_ALLOC_FAILED")


if __name__ == "__main__":
    main()
