"""Real llama.cpp, on a small model with random weights. GPUMEM_LLAMA names its llama-completion."""

import os
import re
import unittest

from gpu import GpuCase
from support import MIB, main
from workloads.random_gguf import write_model

LLAMA = os.environ.get("GPUMEM_LLAMA")


@unittest.skipUnless(LLAMA, "GPUMEM_LLAMA names no llama.cpp")
class LlamaCase(GpuCase):
    def record_llama(self, *flags, status=0, **model):
        write_model(self.folder / "model.gguf", **model)
        usual = ["-m", "model.gguf", "-ngl", 99, "--fit", "off", "-t", 1, "-n", 8, "--no-warmup", "--ignore-eos"]
        done = self.record(LLAMA, *usual, "-no-cnv", "-p", "a" * 200, *flags, status=status, errors="replace")
        return done.stderr


class Llama(LlamaCase):
    def assert_split_matches(self, log):
        roles = self.report()["roles"]
        for role, name in ("parameter", "model"), ("kv-cache", "KV"), ("temporary", "compute"):
            (logged,) = re.findall(rf"CUDA0 +{name} buffer size = +([\d.]+) MiB", log)
            self.assertEqual(f"{roles[role] / MIB:.2f}", logged, role)
        scratch = self.query("SELECT sum(size) FROM driver_allocations WHERE kind = 'physical'")
        self.assertEqual([(roles["workspace"],)], scratch)
        self.assertEqual(roles.get("other", 0), 0)
        self.assertEqual(self.findings(), [])

    def test_llama_split(self):
        self.assert_split_matches(self.record_llama("-c", 4096, "-fa", "off"))

    def test_llama_split_with_layers_on_the_host(self):
        self.assert_split_matches(self.record_llama("-c", 8192, "-fa", "on", "-ngl", 3, "-ub", 128))

    def test_llama_cache_too_large(self):
        self.record_llama("-c", 2**21, "-fa", "off", "--no-mmap", layers=98, hidden=32, hollow=True, status=None)
        finding = self.finding("out-of-capacity", "error", "key-value cache of 196 GiB did not fit")
        tokens = int(re.fullmatch(r"shorten the context: --ctx-size (\d+) --flash-attn on", finding["fixes"][0])[1])
        ((free,),) = self.query("SELECT free_bytes FROM failures WHERE size > 0")
        self.assertTrue(free * 0.8 < tokens * 98 * 1024 < free * 0.9, tokens)

    def test_llama_compute_too_large(self):
        self.record_llama("-c", 2**18, "-b", 2**15, "-ub", 2**15, "-fa", "off", status=None)
        finding = self.finding("out-of-capacity", "error", "compute buffers of", "did not fit")
        self.assertRegex(finding["fixes"][0], r"--ubatch-size \d+")
        self.assertIn("--flash-attn on", finding["fixes"][1])

    def test_llama_weights_too_large(self):
        self.record_llama("-c", 512, "--no-mmap", layers=32, hidden=2**20, hollow=True, status=None)
        finding = self.finding("out-of-capacity", "error", "weights of 192 GiB did not fit")
        self.assertIn("--n-gpu-layers", finding["fixes"][0])


if __name__ == "__main__":
    main()
