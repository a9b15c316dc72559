"""tune looks for an idle GPU, so these must run alone."""

import json
from concurrent.futures import ThreadPoolExecutor

from gpu import WORKLOADS, GpuCase, needs
from support import DATA, main


class Tune(GpuCase):
    def tune(self, *arguments):
        return json.loads(self.gpumem("tune", "--format=json", *arguments).stdout)

    def rerun(self, lines, job):
        return json.loads(self.run_program("sh", "-c", lines + '\nexec "$@"', "sh", *job).stdout.splitlines()[-1])

    def test_the_winner_is_checked_on_an_idle_gpu(self):
        advice = self.tune(DATA / "snapshots" / "gpt2_varlen.native.pickle.xz")
        self.assertIsNone(advice["why_simulated"])
        for key in ("outcome", "peak_reserved_bytes"):
            self.assertEqual(advice["gpu_check"][key], advice["candidates"][0][key])

    @needs("torch", "transformers")
    def test_the_pasted_line_gets_past_the_failure(self):
        job = self.python(WORKLOADS / "models.py", "gpt2_capped")
        self.record(*job)
        advice = self.tune()
        self.assertTrue(advice["lower_bound"])
        self.assertFalse(self.rerun(advice["apply"], job)["oom"])

    @needs("torch", "transformers")
    def test_the_pasted_line_gives_the_predicted_peak(self):
        job = self.python(WORKLOADS / "models.py", "llama_generate")
        self.record(*job)
        advice = self.tune()
        everything = advice["candidates"] + advice["set_aside"]
        newest = [c for c in everything if "large_segment" in c["config"] and c.get("reason") != "version"]
        tried = [advice["candidates"][0], *newest]
        with ThreadPoolExecutor() as pool:
            peaks = pool.map(lambda candidate: self.rerun(candidate["apply"], job)["reserved_bytes.all.peak"], tried)
        for candidate, peak in zip(tried, peaks):
            print(f"{candidate['config']}: predicted {candidate['peak_reserved_bytes']}, real {peak}", flush=True)
            with self.subTest(candidate["config"]):
                self.assertAlmostEqual(peak / candidate["peak_reserved_bytes"], 1, delta=0.01)


if __name__ == "__main__":
    main()
