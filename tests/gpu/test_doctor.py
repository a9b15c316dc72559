"""gpumem doctor, on the real driver and frameworks."""

import importlib.util
import sys

from gpu import GpuCase
from support import main


class Doctor(GpuCase):
    def test_all_that_is_installed_is_seen(self):
        printed = self.gpumem("doctor", f"--python={sys.executable}").stdout
        print(printed)
        for subject in ("driver", "GPU", "CUPTI"):
            self.assertRegex(printed, rf"(?m)^ok +{subject} ")
        for title, module in (("PyTorch", "torch"), ("CuPy", "cupy"), ("RMM", "rmm"), ("JAX", "jax")):
            says = "gpumem sees" if importlib.util.find_spec(module) else "not installed"
            self.assertRegex(printed, rf"(?m)^ok +{title} .*{says}")

    def test_hidden_gpus(self):
        done = self.gpumem("doctor", env={"CUDA_VISIBLE_DEVICES": ""}, status=3)
        self.assertIn("unset CUDA_VISIBLE_DEVICES", done.stdout)


if __name__ == "__main__":
    main()
