"""`fit` on real jobs that would run for days, each under a limit on its pool."""

import json
import time

from gpu import WORKLOADS, GpuCase, needs
from support import main


class Fit(GpuCase):
    def assert_fits(self, name, limit_mib):
        job, began = self.python(WORKLOADS / "sized.py", name), time.monotonic()
        done = self.gpumem("fit", "--format=json", "--", *job, "{}", limit_mib, 100000)
        answer = json.loads(done.stdout)
        largest = answer["largest"]
        print(f"{done.stderr}{name}: {largest} in {answer['runs']} runs, {time.monotonic() - began:.0f} s", flush=True)
        self.assertTrue(answer["confirmed"])
        self.run_program(*job, largest, limit_mib, 8)
        return job, answer

    def assert_fits_closely(self, name, limit_mib):
        job, answer = self.assert_fits(name, limit_mib)
        beyond = self.run_program(*job, int(answer["largest"] / 0.98) + 1, limit_mib, 8, status=1)
        self.assertRegex(beyond.stderr, "(?i)out of memory")
        self.assertLessEqual(answer["runs"], 5)

    @needs("torch", "transformers")
    def test_gpt2_batch(self):
        self.assert_fits_closely("gpt2_batch", 8192)

    @needs("torch", "transformers")
    def test_llama_length(self):
        self.assert_fits_closely("llama_length", 8192)

    @needs("torch", "torchvision")
    def test_resnet_batch(self):
        self.assert_fits_closely("resnet_batch", 8192)

    @needs("torch", "torchvision")
    def test_vit_batch(self):
        self.assert_fits_closely("vit_batch", 6144)

    @needs("torch", "transformers", "accelerate")
    def test_trainer_batch(self):
        self.assert_fits_closely("trainer_batch", 10240)

    @needs("torch", "transformers", "accelerate")
    def test_one_failed_run_gives_a_batch_that_fits(self):
        self.record_python(WORKLOADS / "sized.py", "trainer_batch", 8, 10240, status=1)
        self.assertRegex(self.report()["findings"][0]["fixes"][0], "a batch of [56] in place of 8")

    @needs("cupy")
    def test_cupy_bodies(self):
        self.assert_fits_closely("cupy_bodies", 2048)

    @needs("jax")
    def test_jax_batch(self):
        """XLA plans each size anew, so a larger one may need less."""
        self.assert_fits("jax_batch", 2048)


if __name__ == "__main__":
    main()
