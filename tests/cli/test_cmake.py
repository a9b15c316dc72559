"""gpumem_add_test(), from a project outside the tree and an installation that has been moved."""

import json
import re
import shlex
import sys

from recorded import StandinCase
from support import BUILD, MIB, main


class Package(StandinCase):
    def setUp(self):
        super().setUp()
        self.run_program("cmake", "--install", BUILD, "--prefix", "installed")
        self.prefix = (self.folder / "installed").rename(self.folder / "moved here")
        (self.folder / "job.sh").write_text(
            shlex.join(self.program("import sys; start(); alloc(int(sys.argv[1]) * MIB); exit(int(sys.argv[2]))"))
            + ' "$@"'
        )

    def configure(self, body, **options):
        header = "cmake_minimum_required(VERSION 3.17)\nproject(user NONE)\nenable_testing()\n"
        job = 'set(job WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND sh job.sh)\n'
        (self.folder / "CMakeLists.txt").write_text(f"{header}find_package(gpumem 0.1 REQUIRED)\n{job}{body}")
        return self.run_program("cmake", "-B", "out put%2F", f"-DCMAKE_PREFIX_PATH={self.prefix}", **options)

    def ctest(self, **options):
        printed = self.run_program("ctest", "--test-dir", "out put%2F", "-j4", status=None, **options).stdout
        return dict(re.findall(r"Test +#\d+: (.*) \.+[ *]+(\w+)", printed))

    def test_checks_decide_and_each_test_has_a_trace(self):
        self.record("sh", "job.sh", 8, 0)
        (self.folder / "base.json").write_text(json.dumps(self.report()))
        self.configure("""
            gpumem_add_test(NAME fits/8 MAX_PEAK "10 MiB" METRIC requested ${job} 8 0)
            gpumem_add_test(NAME fits_8 MAX_PEAK 10MiB METRIC requested RECORD_OPTIONS --sync ${job} 6 0)
            gpumem_add_test(NAME too_large MAX_PEAK 10MiB METRIC requested ${job} 12 0)
            gpumem_add_test(NAME same BASELINE base.json MAX_GROWTH 5% ${job} 8 0)
            gpumem_add_test(NAME grew BASELINE base.json MAX_GROWTH 5% ${job} 500 0)
            gpumem_add_test(NAME unfreed FAIL_ON leak unfreed ${job} 8 0)
            gpumem_add_test(NAME fails ${job} 8 5)
            gpumem_add_test(NAME skips_itself ${job} 8 77)
        """)
        results = self.ctest()
        passed = dict.fromkeys(("fits/8", "fits_8", "same"), "Passed")
        failed = dict.fromkeys(("too_large", "grew", "unfreed", "fails"), "Failed")
        self.assertEqual(results, {**passed, **failed, "skips_itself": "Skipped"})
        peaks = [self.report(trace)["peak_requested_bytes"] for trace in self.folder.glob("out put%2F/gpumem/fits*.db")]
        self.assertCountEqual(peaks, [6 * MIB, 8 * MIB])
        self.assertEqual(self.ctest(env={"STANDIN_GPUS": "0"}), dict.fromkeys(results, "Skipped"))

    def test_a_target_is_a_command_and_its_arguments_stay_whole(self):
        self.configure(f"""
            add_executable(own IMPORTED)
            set_target_properties(own PROPERTIES IMPORTED_LOCATION {sys.executable})
            gpumem_add_test(NAME words COMMAND own -c "import sys; exit(sys.argv[1:] != ['record', '--', 'a b'])"
                            record -- "a b")
        """)
        self.assertEqual(self.ctest(), {"words": "Passed"})

    def test_a_misspelt_check_is_refused(self):
        self.assertIn("MAX_PEEK", self.configure("gpumem_add_test(NAME a MAX_PEEK 1G COMMAND true)", status=1).stderr)


if __name__ == "__main__":
    main()
