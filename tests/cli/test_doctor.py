"""gpumem doctor, on machines that each lack one thing."""

import re
import shutil
import sys

from recorded import STANDIN, StandinCase
from support import GPUMEM, main

TORCH = """
import standin
def empty(count, device):
    torch = standin.Torch(); torch.init()
    return torch.empty(count)
"""


class Doctor(StandinCase):
    def setUp(self):
        super().setUp()
        self.packages = self.folder / "site-packages"
        for module in ("rmm", "jax", "tensorflow"):
            shutil.rmtree(self.packages / module, ignore_errors=True)
        with (self.packages / "cupy/__init__.py").open("a") as cupy:
            cupy.write("import standin; standin.start()")
        # A Python with none of this machine's packages.
        self.run_program(sys.executable, "-m", "venv", "--without-pip", "venv")
        *python, _ = self.program("", python=self.folder / "venv/bin/python")
        self.python = self.script("python", " ".join(f"'{word}'" for word in python) + ' "$@"')
        (self.folder / "tmp").mkdir()
        self.env["TMPDIR"] = str(self.folder / "tmp")

    def script(self, name, command):
        (self.folder / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (self.folder / name).chmod(0o755)
        return self.folder / name

    def doctor(self, program=GPUMEM, **options):
        """Each subject's state and text, with its fix."""
        printed = self.run_program(program, "doctor", f"--python={self.python}", **options).stdout
        self.assertEqual(list((self.folder / "tmp").iterdir()), [])
        lines = re.findall(r"^(ok|limited|missing) +(\S+) +(.*(?:\n +fix: .*)?)", printed, re.M)
        return {subject: (state, text) for state, subject, text in lines}

    def assert_only(self, checkups, subject, state, *says):
        lacks = {name: found for name, (found, _) in checkups.items() if found != "ok" and name != "glibc"}
        self.assertEqual(lacks, {subject: state}, checkups)
        for text in ("fix: ", *says):
            self.assertIn(text, checkups[subject][1])

    def test_a_healthy_machine(self):
        (self.packages / "torch.py").write_text(TORCH)
        (self.packages / "torch-2.11.0.dist-info").mkdir()
        (self.packages / "torch-2.11.0.dist-info/METADATA").write_text("Name: torch\nVersion: 2.11.0\n")
        checkups = self.doctor()
        for subject in ("gpumem", "driver", "GPU", "NVML", "Python", "CUPTI"):
            self.assertEqual(checkups[subject][0], "ok", checkups)
        self.assertEqual(checkups["PyTorch"], ("ok", "2.11.0: gpumem sees every tensor, with its Python stack"))
        self.assertIn("gpumem sees every array", checkups["CuPy"][1])
        self.assertEqual(checkups["JAX"], ("ok", "not installed"))

    def test_no_gpu(self):
        checkups = self.doctor(env={"STANDIN_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}, status=3)
        self.assert_only(checkups, "GPU", "missing", "CUDA_ERROR_NO_DEVICE", "unset CUDA_VISIBLE_DEVICES")
        self.assertIn("not tried", checkups["CuPy"][1])

    def test_a_broken_driver(self):
        (self.folder / "libcuda.so.1").write_text("not a library")
        env = {"LD_LIBRARY_PATH": f"{self.folder}:{self.env['LD_LIBRARY_PATH']}"}
        self.assert_only(self.doctor(env=env, status=3), "driver", "missing", "--gpus=all")

    def test_a_full_gpu(self):
        self.assert_only(self.doctor(env={"STANDIN_CAPACITY": "1"}, status=3), "GPU", "missing", "OUT_OF_MEMORY")

    def test_the_driver_alone(self):
        self.assertNotIn("NVML", self.gpumem("doctor", "--driver", env={"STANDIN_CAPACITY": "1"}).stdout)
        self.gpumem("doctor", "--driver", env={"STANDIN_GPUS": "0"}, status=3)

    def test_no_cupti(self):
        shutil.rmtree(self.packages / "cupy")
        checkups = self.doctor(env={"GPUMEM_CUPTI": "/none/libcupti.so"}, status=3)
        self.assert_only(checkups, "CUPTI", "missing", "/none/libcupti.so", "pip install nvidia-cuda-cupti")

    def test_only_the_framework_has_a_cupti(self):
        cupti = STANDIN / "driver/libcupti.so.13"
        self.python = self.script("own", f'env GPUMEM_CUPTI={cupti} {self.python} "$@"')
        self.assert_only(self.doctor(env={"GPUMEM_CUPTI": "/none"}), "CUPTI", "limited", "bring their own")

    def test_a_container(self):
        self.assert_only(self.doctor(env={"STANDIN_CONTAINER": "1"}), "NVML", "limited", "--pid=host")

    def test_a_framework_that_fails_or_is_not_seen(self):
        for source, says in (
            ("raise AssertionError('not compiled with CUDA\\nmore')", "GPU: AssertionError: not compiled with CUDA\n"),
            ("import os; os.kill(os.getpid(), 9)", "ended by a signal"),
            ("import standin\ndef empty(n, device): standin.start(); standin.alloc(n)", "only its driver calls"),
        ):
            with self.subTest(says):
                (self.packages / "torch.py").write_text(source)
                self.assert_only(self.doctor(), "PyTorch", "limited", says)

    def test_a_program_that_was_copied_alone(self):
        alone = shutil.copy(GPUMEM, self.folder)
        self.assert_only(self.doctor(alone, status=3), "gpumem", "missing", "libgpumem-recorder.so")

    def test_no_python(self):
        self.script("env", f'{shutil.which("env")} "$@"')
        self.assertIn("no python3", self.gpumem("doctor", env={"PATH": str(self.folder)}).stdout)
        self.assertIn("cannot run /none", self.gpumem("doctor", "--python=/none", status=2).stderr)
        self.assertIn("true is not a Python", self.gpumem("doctor", "--python=true", status=2).stderr)


if __name__ == "__main__":
    main()
