"""The rules that differ between PyTorch's releases, on the installed one; and a profiler like its newest."""

import json
import os
import textwrap
from importlib.metadata import version

from gpu import CUDA, HERE, GpuCase, needs
from pytorch_rules import Rules
from support import main


@needs("torch")
class Installed(Rules, GpuCase):
    def releases(self):
        return {"installed": tuple(map(int, version("torch").split(".")[:2]))}

    def run_release(self, release, source, config, env=None):
        (self.folder / "job.py").write_text(textwrap.dedent(source).lstrip("\n"))
        return self.record_python("job.py", env={"PYTORCH_CUDA_ALLOC_CONF": config, **(env or {})})


class Profiler(GpuCase):
    def test_one_that_subscribes_through_ctypes_shares_cupti(self):
        cupti = os.environ.get("GPUMEM_CUPTI") or next(CUDA.resolve().rglob("libcupti.so.13"), None)
        if not cupti:
            self.skipTest("needs CUDA 13's CUPTI")
        done = self.record_python(HERE / "ctypes_profiler.py", cupti)
        told = json.loads(done.stdout)
        self.assertEqual((set(told["statuses"]), told["callbacks"]), ({0}, 2), told)
        self.assertNotEqual(told["record_bytes"], 0)
        self.assertEqual(self.query("SELECT size FROM requests"), [(1000,), (2000,)])


if __name__ == "__main__":
    main()
