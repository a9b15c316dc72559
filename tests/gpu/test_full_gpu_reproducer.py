"""Reproducers, built by their own head comment. Those of a shortage fill the GPU, so these must run alone."""

import lzma
import os
import re
import shlex

from gpu import CUDA, WORKLOADS, GpuCase, needs, needs_toolkit
from support import DATA, main


@needs_toolkit
class Reproducers(GpuCase):
    def reproduce(self):
        source = self.gpumem("export", "--format=reproducer").stdout
        self.assertLess(source.count("\n"), 100)
        (self.folder / "reproducer.c").write_text(source)
        command = re.search("// Build: (.*)", source)[1].replace("/usr/local/cuda", str(CUDA))
        self.run_program(*shlex.split(command))
        path = os.pathsep.join(filter(None, [self.env.get("LD_LIBRARY_PATH"), str(CUDA / "lib64")]))
        return self.run_program("./reproducer", status=1, env={"LD_LIBRARY_PATH": path}).stdout

    @needs("torch")
    def test_handle_starved(self):
        self.record_python(WORKLOADS / "failures.py", "handle_starved")
        self.assertEqual(self.reproduce(), "cublasCreate_v2 gave 3 (CUBLAS_STATUS_ALLOC_FAILED), as recorded\n")

    def test_stored_traces(self):
        for name, says in {
            "solver_starved": "cusolverDnCreate gave 7",
            "starved_plan": "cuMemAlloc gave 2",
            "gpt2_capped": "cuMemAlloc gave 2",
            "access_sticky_error": "gave 700",
            "access_stale_graph": "gave 700",
            "stale_tensor": "gave 700",
        }.items():
            with self.subTest(name):
                packed = (DATA / "traces" / f"{name}.db.xz").read_bytes()
                (self.folder / "trace.db").write_bytes(lzma.decompress(packed))
                self.assertIn(says, self.reproduce())


if __name__ == "__main__":
    main()
