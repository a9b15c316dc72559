"""Real models, compared with what PyTorch says of itself."""

from gpu import WORKLOADS, GpuCase, needs
from support import main


@needs("torch", "torchvision", "transformers")
class Models(GpuCase):
    def model(self, name):
        self.assert_matches_pytorch(self.record_python(WORKLOADS / "models.py", name))
        self.assertEqual(self.findings(), [("fragmentation", "error")] if name == "gpt2_capped" else [])

    def test_gpt2_varlen(self):
        self.model("gpt2_varlen")
        replay = self.replay("--strategy=expandable", device="cuda")
        self.assertEqual((replay["device"], replay["peak_reserved_bytes"]), ("cuda", 5_823_791_104))
        self.assertTrue(self.replay(device="cuda")["repeats_recording"])

    def test_gpt2_capped(self):
        self.model("gpt2_capped")
        self.assertEqual(self.replay(device="cuda", status=1)["requests"], 1241)

    def test_async_model(self):
        self.record_python(
            WORKLOADS / "models.py", "side_stream", env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
        )
        real, model = self.replay(device="cuda"), self.replay()
        self.assertEqual((real["strategy"], real["requests"]), ("async", 3111))
        for replay in (real, model):
            self.assertAlmostEqual(
                replay["peak_reserved_bytes"] / replay["recorded"]["peak_reserved_bytes"], 1, delta=0.15
            )

    def test_resnet_benchmark(self):
        self.model("resnet_benchmark")

    def test_llama_generate(self):
        self.model("llama_generate")

    def test_side_stream(self):
        self.model("side_stream")

    def test_cuda_graphs(self):
        self.model("cuda_graphs")


if __name__ == "__main__":
    main()
