"""Labels and holders of real jobs, against the jobs' own counts."""

import json

from gpu import WORKLOADS, GpuCase, needs
from support import MIB, main

FIGURES = ("losses", "allocation.all.allocated", "requested_bytes.all.peak", "reserved_bytes.all.peak")


def printed(done):
    return json.loads([line for line in done.stdout.splitlines() if line.startswith("{")][-1])


@needs("torch", "torchvision", "transformers")
class Roles(GpuCase):
    def job(self, name, file="labelled.py"):
        """Checks the roles that the job has counted, and returns its count of activations with the report."""
        done = self.record_python(WORKLOADS / file, name, status=1)
        self.assertNotIn("gpumem: warning", done.stderr)
        counts, report = printed(done), self.report()
        activations, roles = counts.pop("activation", None), report["roles"]
        self.assertEqual({role: roles[role] for role in counts}, counts)
        self.assertLess(roles["other"], 0.05 * sum(roles.values()))
        if activations:
            self.assertAlmostEqual((roles["activation"] + roles["input"]) / activations, 1, delta=0.02)
        return report

    def modules(self, condition):
        return {path for (path,) in self.query(f"SELECT DISTINCT module_path FROM tensors WHERE {condition}")}

    def test_roles_of_gpt2(self):
        self.assertEqual(self.job("gpt2", "roles.py")["holders"][0]["name"], "kept.grad_fn")
        self.assertIn("transformer.h.3.mlp.c_fc", self.modules("backward AND role = 'gradient'"))

    def test_roles_of_resnet(self):
        self.job("resnet", "roles.py")
        self.assertIn("layer2.0.conv1", self.modules("operator = 'conv2d' AND shape = '[32, 128, 56, 56]'"))

    @needs("peft")
    def test_roles_with_lora(self):
        self.job("lora")

    def test_roles_with_checkpointing(self):
        self.job("checkpointed")
        self.assertIn("model.layers.3.mlp.up_proj", self.modules("backward AND role = 'activation'"))

    def test_roles_with_ddp(self):
        roles = self.job("ddp")["roles"]
        self.assertEqual(roles["communication"], roles["gradient"])

    def test_roles_with_fsdp(self):
        self.job("fsdp")
        self.assertTrue(self.modules("role = 'communication'"))

    def test_roles_when_compiled(self):
        self.assertEqual(self.job("compiled")["roles"]["activation"], 64 * MIB)

    def test_roles_of_a_cache(self):
        self.assertIn("cache.layers[].keys", [holder["name"] for holder in self.job("kv_cache")["holders"]])


@needs("torch", "torchvision", "transformers")
class Harmless(GpuCase):
    def run_both(self, file, name):
        command = self.python(WORKLOADS / file, name)
        alone, recorded = printed(self.run_program(*command)), printed(self.record(*command))
        self.assertTrue(self.query("SELECT * FROM holders"))
        return alone, recorded

    def compare(self, file, name):
        """Every figure on which two runs alone agree must be the same with labels."""
        alone, recorded = self.run_both(file, name)
        differing = [key for key in FIGURES if recorded[key] != alone[key]]
        if differing:
            again = printed(self.run_program(*self.python(WORKLOADS / file, name)))
            self.assertEqual([key for key in differing if again[key] == alone[key]], [], (alone, recorded))
        return recorded

    def test_same_gpt2_varlen(self):
        self.compare("models.py", "gpt2_varlen")

    def test_same_gpt2_capped(self):
        self.compare("models.py", "gpt2_capped")

    def test_same_resnet_benchmark(self):
        """cuDNN chooses by the clock, so runs alone differ in their workspaces and in their later losses."""
        alone, recorded = self.run_both("models.py", "resnet_benchmark")
        self.assertEqual(recorded["requested_bytes.all.peak"], alone["requested_bytes.all.peak"])
        self.assertEqual(recorded["losses"][0], alone["losses"][0])

    def test_same_resnet_one_candidate(self):
        alone, recorded = self.run_both("models.py", "resnet_one_candidate")
        self.assertEqual(recorded, alone)

    def test_same_llama_generate(self):
        self.compare("models.py", "llama_generate")

    def test_same_side_stream(self):
        self.compare("models.py", "side_stream")

    def test_same_cuda_graphs(self):
        self.compare("models.py", "cuda_graphs")

    def test_same_after_caught_failures(self):
        losses = self.compare("labelled.py", "survives")["losses"]
        self.assertEqual([loss is None for loss in losses], [False, True, False, True, False])


class Others(GpuCase):
    def holders(self):
        return [(each["name"], each["kind"], each["bytes"] // MIB) for each in self.report()["holders"]]

    @needs("torch", "cupy")
    def test_holders_of_cupy(self):
        self.record_python(WORKLOADS / "labelled.py", "cupy_keeps", status=1)
        self.assertEqual(self.holders(), [("frames[]", "variable", 320), ("rows[]", "view", 160)])

    @needs("torch", "jax")
    def test_holders_of_jax(self):
        command = self.python(WORKLOADS / "labelled.py", "jax_keeps")
        self.gpumem("record", "--jax-requests", "--", *command, env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
        self.assertEqual(self.holders(), [("kept[]", "variable", 320)])

    @needs("torch")
    def test_forked_child(self):
        self.record_python(WORKLOADS / "labelled.py", "forks", status=1)
        self.assertEqual(self.query("SELECT name FROM facts WHERE kind = 'process'"), [("forked-after-init",)])
        self.assertEqual(
            self.query("SELECT function FROM events JOIN places USING (site) WHERE type = 'fork'"), [("forks",)]
        )

    @needs("torch")
    def test_reuse_under_a_side_stream(self):
        for told, findings in ("", [("stale-pointer", "warning")]), ("record", []), ("wait", []):
            self.gpumem("record", "--access", "--", *self.python(WORKLOADS / "labelled.py", "side_copy", told))
            self.assertEqual(self.findings(), findings)


if __name__ == "__main__":
    main()
