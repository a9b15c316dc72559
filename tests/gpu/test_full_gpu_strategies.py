"""Replays that take most of the GPU, or whose figures other processes would disturb."""

import csv
import importlib.util
from pathlib import Path

from gpu import CUDA, HERE, GpuCase, needs, needs_toolkit
from support import DATA, ROOT, main

SNAPSHOTS = DATA / "snapshots"
JOB = SNAPSHOTS / "side_stream.native.pickle.xz"


class Strategies(GpuCase):
    def test_async_reserves_what_pytorchs_backend_did(self):
        with (SNAPSHOTS / "truth.csv").open() as file:
            rows = {row["workload"]: row for row in csv.DictReader(file) if "Async" in row["config"]}
        for job, row in rows.items():
            with self.subTest(job):
                arguments = (SNAPSHOTS / f"{job}.native.pickle.xz", "--strategy=async")
                truth = int(row["peak_reserved_bytes"])
                for device in ("sim", "cuda"):
                    peak = self.replay(*arguments, device=device)["peak_reserved_bytes"]
                    print(f"{job}: truth {truth}, {device} {peak} ({peak / truth - 1:+.1%})", flush=True)
                if job in ("gpt2_varlen", "llama_generate"):
                    self.assertAlmostEqual(peak / truth, 1, delta=0.03)

    def test_the_pools_of_rmm_and_xla_reserve_what_their_simulations_do(self):
        for options in (
            ["--strategy=rmm-pool", "--config=initial_pool_size:64M"],
            ["--strategy=rmm-arena", "--config=arena_size:2G"],
            ["--strategy=rmm-arena"],
            ["--strategy=bfc", "--config=preallocate:false"],
            ["--strategy=bfc"],
        ):
            with self.subTest(options):
                real, model = (self.replay(JOB, *options, device=device) for device in ("cuda", "sim"))
                self.assertEqual((real["device"], real["requests"]), ("cuda", 3111))
                self.assertEqual(real["peak_reserved_bytes"], model["peak_reserved_bytes"])


class Plugins(GpuCase):
    def build(self, source, *options):
        self.run_program("cc", "-shared", "-fPIC", source, *options, "-o", "mine.so")
        return "--strategy=./mine.so"

    def test_the_sample(self):
        plugin = self.build(ROOT / "samples" / "plugin" / "size_classes.c", f"-I{ROOT}/replay/include")
        real, model = (self.replay(JOB, plugin, device=device) for device in ("cuda", "sim"))
        self.assertEqual((real["device"], real["peak_reserved_bytes"]), ("cuda", model["peak_reserved_bytes"]))

    @needs_toolkit
    def test_a_pluggable_allocator_that_calls_the_driver_for_each_request(self):
        plugin = self.build(HERE / "pluggable.c", f"-I{CUDA}/include", f"-L{CUDA}/lib64/stubs", "-lcuda")
        replay = self.replay(JOB, plugin, "--config=alloc_fn:take,free_fn:give", device="cuda")
        print("pluggable:", replay["peak_reserved_bytes"], "for", replay["peak_requested_bytes"])
        self.assertEqual(replay["requests"], 3111)
        self.assertAlmostEqual(replay["peak_reserved_bytes"] / replay["peak_requested_bytes"], 1.05, delta=0.05)

    def test_a_pluggable_allocator_that_gives_host_memory(self):
        (self.folder / "host.c").write_text(
            "#include <stdlib.h>\n"
            "void *my_malloc(size_t size) { return aligned_alloc(256, size); }\n"
            "void my_free(void *memory) { free(memory); }\n"
        )
        self.assert_refused("replay", JOB, self.build("host.c"), "--device=cuda", says="the driver does not know")

    @needs("rmm")
    def test_rmms_own_library_for_pytorch(self):
        (library,) = Path(importlib.util.find_spec("rmm").origin).parent.glob("**/_torch_allocator*.so")
        site = library.parents[2]
        folders = [f"{site}/librmm/lib64", f"{site}/rapids_logger/lib64", self.env.get("LD_LIBRARY_PATH", "")]
        env = {"LD_LIBRARY_PATH": ":".join(folders)}
        replay = self.replay(JOB, f"--strategy={library}", "--capacity=16MiB", device="cuda", env=env, status=1)
        self.assertEqual(replay["outcome"], "oom")
        replay = self.replay(JOB, f"--strategy={library}", device="cuda", env=env)
        self.assertEqual(replay["requests"], 3111)
        self.assertAlmostEqual(replay["peak_reserved_bytes"] / replay["peak_requested_bytes"], 1.05, delta=0.05)


if __name__ == "__main__":
    main()
