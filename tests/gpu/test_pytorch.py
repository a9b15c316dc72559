import json

from gpu import HERE, GpuCase, needs, needs_toolkit
from support import MIB, ROOT, line_of, main

JOBS = HERE / "jobs.py"


@needs("torch")
class Adapter(GpuCase):
    def job(self, name, settings=""):
        return self.assert_matches_pytorch(self.record_python(JOBS, name, env={"PYTORCH_CUDA_ALLOC_CONF": settings}))

    def test_backward(self):
        self.job("backward")
        lines = "SELECT DISTINCT line FROM requests WHERE backward AND size = ?"
        self.assertEqual(self.query(lines, 3001 * 4000), [(line_of(JOBS, "# sine"),)])
        self.assertEqual(self.query(lines, 2003 * 4000), [(line_of(JOBS, "# a view"),)])

    def test_late_settings(self):
        self.assertEqual(self.job("late_settings")["pools"][0]["config"], "expandable_segments:True")

    def test_garbage_collection(self):
        pool = self.job("garbage_collection", "garbage_collection_threshold:0.5,max_split_size_mb:256")["pools"][0]
        self.assertAlmostEqual(pool["pool_limit_bytes"], 1000 * MIB, delta=1)

    def test_private_pools(self):
        self.job("private_pools")
        self.assertEqual(self.query("SELECT count(DISTINCT private_pool) FROM requests"), [(4,)])

    def test_expandable_private_pools(self):
        self.assertEqual(self.job("private_pools", "expandable_segments:True")["allocator"], "expandable")

    def test_threads_and_workers(self):
        self.job("threads_and_workers")
        self.assertEqual(
            self.query("SELECT count(*) FROM requests WHERE line = ?", line_of(JOBS, "# in take")), [(800,)]
        )

    def test_cuda_before_pytorch(self):
        limit = self.job("cuda_before_pytorch")["pools"][0]["pool_limit_bytes"]
        self.assertEqual([(limit,)], self.query("SELECT total_bytes / 2 FROM gpus"))

    def test_without_cupti(self):
        done = self.record_python(JOBS, "backward", env={"GPUMEM_CUPTI": "/no/such/libcupti.so"})
        self.assertIn("driver calls are not recorded", done.stderr)
        self.assertEqual(self.report()["requests"], json.loads(done.stdout)["allocation.all.allocated"])

    def test_async_backend(self):
        self.record_python(JOBS, "backward", env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"})
        self.assertEqual(self.query("SELECT DISTINCT kind FROM requests WHERE size = ?", 3001 * 4000), [("async",)])

    def test_train(self):
        self.record_python(ROOT / "samples" / "train.py")
        self.assertEqual(self.findings(), [])
        for strategy in ("caching", "expandable", "direct"):
            real, simulated = (self.replay(f"--strategy={strategy}", device=device) for device in ("cuda", "sim"))
            self.assertEqual((real["device"], real["outcome"]), ("cuda", "ok"))
            self.assertEqual(real["peak_reserved_bytes"], simulated["peak_reserved_bytes"])

    @needs_toolkit
    def test_libtorch(self):
        source = HERE / "libtorch.cpp"
        self.assert_matches_pytorch(self.record(self.build_libtorch(source)))
        self.assertCountEqual(
            self.query(
                "SELECT DISTINCT line, backward FROM requests WHERE size = ? AND file LIKE '%/libtorch.cpp'",
                3001 * 4000,
            ),
            [(line_of(source, "// weights"), 0), (line_of(source, "// sine"), 0), (line_of(source, "// sine"), 1)],
        )


if __name__ == "__main__":
    main()
