"""tune looks for an idle GPU, so these must run alone."""

import json

from gpu import WORKLOADS, GpuCase, needs, needs_workloads
from support import DATA, main


class Tune(GpuCase):
    def tune(self, *arguments):
        return json.loads(self.gpumem("tune", "--format=json", *arguments).stdout)

    def test_the_winner_is_checked_on_an_idle_gpu(self):
        advice = self.tune(DATA / "snapshots" / "gpt2_varlen.native.pickle.xz")
        self.assertIsNone(advice["why_simulated"])
        for key in ("outcome", "peak_reserved_bytes"):
            self.assertEqual(advice["gpu_check"][key], advice["candidates"][0][key])

    @needs_workloads
    @needs("torch", "transformers")
    def test_the_pasted_line_gives_the_predicted_peak(self):
        job = self.python(WORKLOADS / "models.py", "gpt2_capped")
        self.record(*job)
        advice = self.tune()
        self.assertTrue(advice["lower_bound"])
        rerun = self.run_program("sh", "-c", advice["apply"] + '\nexec "$@"', "sh", *job)
        self.assertFalse(json.loads(rerun.stdout.splitlines()[-1])["oom"])

        job = self.python(WORKLOADS / "models.py", "llama_generate")
        self.record(*job)
        advice = self.tune()
        rerun = self.run_program("sh", "-c", advice["apply"] + '\nexec "$@"', "sh", *job)
        peak = json.loads(rerun.stdout.splitlines()[-1])["reserved_bytes.all.peak"]
        self.assertEqual(peak, advice["candidates"][0]["peak_reserved_bytes"])


if __name__ == "__main__":
    main()
