"""The fix for real llama.cpp fills most of the GPU, so this must run alone."""

from support import main
from test_llama import LlamaCase


class LlamaFix(LlamaCase):
    def test_llama_finishes_with_the_fix(self):
        model = {"layers": 98, "hidden": 32, "hollow": True}
        flags = ["-c", 2**21, "-fa", "off", "--no-mmap"]
        self.record_llama(*flags, **model, status=1)
        fix = self.finding("out-of-capacity", "error", "key-value cache")["fixes"][0]
        self.record_llama(*flags, *fix.partition(": ")[2].split(), **model)
        self.assertEqual(self.findings(), [])


if __name__ == "__main__":
    main()
