"""These fill the GPU, so they must run alone."""

from gpu import HERE, GpuCase, needs
from support import ROOT, main


@needs("torch")
class FullGpu(GpuCase):
    def test_real_oom(self):
        self.assert_matches_pytorch(self.record_python(HERE / "jobs.py", "fills_the_gpu"))
        replay = self.replay(device="cuda", status=1)
        self.assertEqual(
            (replay["requests"], replay["repeats_recording"], replay["failure"]["as_recorded"]), (2, True, True)
        )
        self.assert_refused("replay", "--device=cuda", "--capacity=1TiB", status=3, says="the real GPU ran out")

    def test_smaller_capacity(self):
        self.record_python(ROOT / "samples" / "train.py")
        self.assertEqual(self.replay(device="auto")["device"], "cuda")
        real, simulated = (self.replay("--capacity=1.5GiB", device=device, status=1) for device in ("cuda", "sim"))
        self.assertEqual(real["failure"], simulated["failure"])


if __name__ == "__main__":
    main()
