import shutil

from histories import SnapshotCase, entry, freed, fresh, oom
from recorded import StandinCase
from support import BUILD, MIB, ROOT, main

PLUGINS = BUILD / "tests" / "plugins"
SAMPLE = f"--strategy={PLUGINS}/size_classes.so"


class PluginCase(SnapshotCase, StandinCase):
    def setUp(self):
        super().setUp()
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":handle_segv=0"
        self.import_history(fresh(0, 6) + fresh(10, 6) + freed(0, 6) + fresh(20, 30))


class Sample(PluginCase):
    def test_it_runs_on_both_devices_with_its_settings(self):
        for device in ("sim", "cuda"):
            replay = self.replay(SAMPLE, device=device)
            self.assertEqual(
                (replay["strategy"], replay["device"], replay["peak_reserved_bytes"]),
                ("size-classes", device, 46 * MIB),
            )
        self.assertEqual(self.replay(SAMPLE, "--config=largest_class_mb:32")["peak_reserved_bytes"], 48 * MIB)
        self.assertEqual(self.replay(SAMPLE, "--pool-limit=40M")["retries"], 1)
        self.assertEqual(self.replay(SAMPLE, "--pool-limit=30M", status=1)["outcome"], "oom")
        self.assert_refused("replay", SAMPLE, "--config=largest_class_mb:big", says="whole number of MiB")
        self.assert_refused("replay", SAMPLE, "--config=size:1", says="its settings are largest_class_mb")

    def test_a_real_job(self):
        self.import_named("side_stream.native")
        self.assertEqual(self.replay(SAMPLE)["requests"], 3111)

    def test_it_builds_against_an_installation_that_was_moved(self):
        self.run_program("cmake", "--install", BUILD, "--prefix", "first")
        prefix = (self.folder / "first").rename(self.folder / "moved")
        source = shutil.copytree(ROOT / "samples" / "plugin", self.folder / "source")
        flags = self.run_program("pkg-config", "--cflags", "gpumem", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
        strict = ["-Wall", "-Werror", "-pedantic", *flags.stdout.split()]
        self.run_program("cc", "-std=c99", "-shared", "-fPIC", *strict, source / "size_classes.c", "-o", "mine.so")
        self.run_program(
            "c++", "-std=c++11", "-fsyntax-only", *strict, "-xc++", "-", input="#include <gpumem/plugin.h>"
        )
        self.run_program("cmake", "-S", source, "-B", "built", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.run_program("cmake", "--build", "built")
        for plugin in ("mine.so", "./mine.so", "built/size_classes.so"):
            self.assertEqual(self.replay(f"--strategy={plugin}")["peak_reserved_bytes"], 46 * MIB)


class Mistakes(PluginCase):
    FAULTY = f"--strategy={PLUGINS}/faulty.so"

    def test_what_it_prints_stays_out_of_the_results(self):
        self.assertEqual(self.replay(self.FAULTY)["outcome"], "ok")

    def test_it_may_wait_for_frees_while_it_is_given_one(self):
        waiting = [entry("free_requested", 0, 6), entry("free_requested", 10, 6)]
        self.import_history(fresh(0, 6) + fresh(10, 6) + fresh(20, 6) + waiting + freed(20, 6))
        self.assertEqual(self.replay(self.FAULTY, env={"FAULT": "wait-in-free"})["final_reserved_bytes"], 0)

    def test_each_is_named(self):
        for fault, says in {
            "overlap": "overlaps the live request of 6291456 bytes",
            "misalign": "not aligned to 256 bytes",
            "overrun": "memory that it does not own",
            "free-live": "released memory that holds the live request",
            "free-unknown": "freed 0x1000, where none of its segments starts",
            "map-beyond": "outside its reservations",
            "map-twice": "again",
            "unmap-part": "not whole pieces",
            "unreserve-mapped": "with pages still mapped",
            "create": "its create returned null",
            "crash": "faulty.so crashed (Segmentation fault) in allocate, at request 2",
            "crash-in-free": "crashed (Aborted) in free",
            "load": "crashed (Aborted) in its constructors",
            "exit": "exited with status 0 in allocate",
        }.items():
            with self.subTest(fault):
                self.assert_refused("replay", self.FAULTY, env={"FAULT": fault}, says=says)

    def test_a_hang(self):
        env = {"FAULT": "hang", "GPUMEM_PLUGIN_TIMEOUT": "0.5"}
        self.assert_refused("replay", self.FAULTY, env=env, says="hung for 0.5 s")

    def test_a_timeout_that_is_no_number(self):
        self.assert_refused("replay", SAMPLE, env={"GPUMEM_PLUGIN_TIMEOUT": "1m"}, says="a number of seconds")

    def test_what_is_no_plugin(self):
        (self.folder / "text.so").write_text("no library")
        for path, says in {
            "missing.so": "missing.so: No such file",
            "text.so": "cannot load the plug-in text.so",
            PLUGINS / "from_the_future.so": "version 99 of the interface, and this gpumem has version 1",
            PLUGINS / "pluggable.so": "does not define gpumem_plugin",
        }.items():
            self.assert_refused("replay", f"--strategy={path}", says=says)


class Pluggable(PluginCase):
    LIBRARY = (f"--strategy={PLUGINS}/pluggable.so", "--config=alloc_fn:take,free_fn:give")

    def test_its_memory_is_measured(self):
        replay = self.replay(*self.LIBRARY, device="auto")
        self.assertEqual(
            [replay[key] for key in ("strategy", "device", "requests", "peak_reserved_bytes", "driver_frees")],
            ["pluggable.so", "cuda", 3, 36 * MIB, 1],
        )
        for limit in ("--capacity=32M", "--pool-limit=32M"):
            self.assertEqual(self.replay(*self.LIBRARY, limit, device="cuda", status=1)["requests"], 2)

    def test_other_processes_are_not_charged_to_it(self):
        crowded = f"--strategy={PLUGINS}/crowded.so"
        for options in ((), ("--capacity=64M",)):
            replay = self.replay(crowded, *options, device="cuda")
            self.assertEqual((replay["peak_reserved_bytes"], replay["disturbed_by_other_processes"]), (36 * MIB, False))
        container = {"STANDIN_CONTAINER": "1"}
        done = self.gpumem("replay", crowded, "--device=cuda", env=container)
        self.assertIn("which other processes disturb", done.stdout)
        self.assertFalse(self.replay(*self.LIBRARY, device="cuda", env=container)["disturbed_by_other_processes"])

    def test_other_processes_that_fill_the_gpu_are_not_its_failure(self):
        arguments = ("replay", f"--strategy={PLUGINS}/crowded.so", "--device=cuda", "--capacity=64M")
        small = {"STANDIN_CAPACITY": str((3 * 1024 + 320) * MIB)}
        self.assert_refused(*arguments, env=small, status=3, says="with 3 GiB held by other processes")

    def test_an_exception_is_out_of_memory_and_leaves_the_library_usable(self):
        options = (f"--strategy={PLUGINS}/throwing.so", "--capacity=100M")
        self.import_history(fresh(0, 6) + fresh(10, 500))
        replay = self.replay(*options, device="cuda", status=1)
        self.assertEqual((replay["outcome"], replay["requests"]), ("oom", 1))
        self.import_history(fresh(0, 6) + oom(500, 90) + fresh(10, 8) + freed(0, 6))
        self.assertEqual(self.replay(*options, device="cuda")["requests"], 2)

    def test_it_needs_a_gpu_and_its_functions(self):
        self.assert_refused("replay", *self.LIBRARY, "--device=sim", says="use --device=cuda")
        self.assert_refused("replay", *self.LIBRARY, env={"STANDIN_GPUS": "0"}, status=3, says="only on a real GPU")
        self.assert_refused("replay", self.LIBRARY[0], "--config=alloc_fn:grab", says="no such function")
        self.assert_refused("replay", self.LIBRARY[0], "--config=alloc_fn:take", says="both alloc_fn and free_fn")


if __name__ == "__main__":
    main()
