"""llama.cpp's buffers: on real recordings, and on a stand-in for it, where each fix is tried."""

import lzma
import re

from recorded import StandinCase
from support import BUILD, DATA, MIB, Case, main

LLAMA = BUILD / "tests" / "llama-cli"
LAYERS = 32


class RealTraces(Case):
    def unpack(self, name):
        (self.folder / "trace.db").write_bytes(
            lzma.decompress((DATA / "runtimes" / f"llama_{name}.db.xz").read_bytes())
        )

    def test_the_split_is_that_of_its_log(self):
        self.unpack("server")
        roles = {role: round(size / MIB, 2) for role, size in self.report()["roles"].items() if size}
        self.assertEqual(roles, {"parameter": 94.04, "kv-cache": 32, "temporary": 30.51, "workspace": 10})
        self.assertEqual(self.findings(), [])
        self.assertRegex(self.gpumem("report").stdout, r"weights +94.0 MiB.*\n +key-value cache +32 MiB")

    def test_the_buffer_that_is_too_large(self):
        for name, says, fix in (
            ("cache", "key-value cache of 196 GiB", r"--ctx-size 611840 --flash-attn on$"),
            ("compute", "compute buffers of 289 GiB", r"--ubatch-size 4096$"),
            ("weights", "weights of 192 GiB", r"--n-gpu-layers to at most 0.26 of"),
        ):
            with self.subTest(name):
                self.unpack(f"{name}_too_large")
                self.assertRegex(self.finding("out-of-capacity", "error", says)["fixes"][0], fix)


def flags_of(fix):
    """As a reader would apply it."""
    flags = " ".join(re.findall(r"--(?:no-kv-offload|[a-z-]+ (?:\d+|on|q8_0)\b)", fix)).split()
    share = re.search(r"--n-gpu-layers to at most (0\.\d+) of", fix)
    return [*flags, "--n-gpu-layers", int(LAYERS * float(share[1]))] if share else flags


class Fixes(StandinCase):
    def test_the_verdict_and_its_first_fix(self):
        for flags, says in (
            ("-m 20000", "weights of 19.5 GiB did not fit"),
            ("-m 15600", "weights of 15.2 GiB left no room for the key-value cache"),
            ("-m 15300", "CUBLAS_STATUS_ALLOC_FAILED: llama.cpp's weights of 14.9 GiB left no room for cublasCreate"),
            ("-m 15000", "weights of 14.6 GiB left no room for the scratch pool"),
            ("-m 5000 -c 131072", "key-value cache of 16 GiB did not fit"),
            ("-m 5000 -c 131072 -fa off", "key-value cache of 16 GiB did not fit"),
            ("-m 5000 -c 131072 -ub 4096", "key-value cache of 16 GiB did not fit"),
            ("-m 15500 -c 131072", "key-value cache of 16 GiB did not fit"),
            ("-m 5000 -c 65536 -fa off", "key-value cache of 8 GiB left no room for the compute buffers"),
            ("-m 5000 -c 84000", "key-value cache of 10.3 GiB left no room for the scratch pool"),
            ("-m 5000 -c 32768 -ub 16384", "compute buffers of 11 GiB did not fit"),
            ("-m 5000 -c 32768 -ub 8192", "compute buffers of 5.50 GiB left no room for the scratch pool"),
        ):
            with self.subTest(flags):
                self.record(LLAMA, *flags.split(), status=1)
                (finding,) = self.report()["findings"]
                self.assertIn(says, finding["summary"])
                self.run_program(LLAMA, *flags.split(), *flags_of(finding["fixes"][0]))

    def test_a_model_that_fits(self):
        self.record(LLAMA, "-m", 5000)
        report = self.report()
        roles = {role: size / MIB for role, size in report["roles"].items() if size}
        self.assertEqual(roles, {"parameter": 5000, "kv-cache": 512, "temporary": 268, "workspace": 256})
        self.assertEqual(report["findings"], [])


if __name__ == "__main__":
    main()
