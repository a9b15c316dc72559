"""Each request's role, module, operator and shape, against a stand-in PyTorch."""

import os
import signal
import textwrap

from recorded import StandinCase, wait_until
from support import BUILD, MIB, main

MODEL = """
    import torch; from torch import Tensor, native, nn
    class Layer(nn.Module):
        def forward(self, x):
            self.node = native.forward()
            scratch = Tensor(3, 5, torch.BFLOAT16, workspace=1000)
            native.save(x.impl); native.save(self.weight.impl); tape.append(x)
            return Tensor(*x.shape)
    class Net(nn.Module):
        def forward(self, x):
            return self.last(self.first(x))
    def make_net():
        weight = nn.Parameter(64, 64)
        first = Layer(weight=weight, mean=Tensor(1, 64))
        return Net(first=first, last=Layer(weight=nn.Parameter(32, 64)), tied=Layer(weight=weight))
    def backward(net):
        for layer in net.last, net.first:
            shape = layer.weight.shape
            layer.weight.gradient = Tensor(*shape, impl=native.gradient(layer.node, *shape))
        tape.clear()
    tape = []
    def train(steps):
        net = make_net()
        optimizer = torch.optim.Optimizer([net.first.weight, net.last.weight])
        for _ in range(steps):
            net(Tensor(100, 64)); backward(net); optimizer.step()
        return net, optimizer
"""
FAIL = """
    net, optimizer = train(4)
    batch = Tensor(100, 64); batch.trained = True
    output = net(batch)
    Tensor(2**20, 2**20)
"""
AT_THE_FAILURE = {
    "parameter": 96 * 256,
    "buffer": 256,
    "gradient": 96 * 256,
    "optimizer-state": 96 * 256,
    "activation": 2 * 25600,
    "temporary": 25600,
}


class LabelsCase(StandinCase):
    def setUp(self):
        super().setUp()
        self.env["PYTHONPATH"] += f":{self.folder}/site-packages/pytorch"

    def job(self, *sources):
        return self.program("".join(map(textwrap.dedent, (MODEL, *sources))))

    def roles(self, *arguments):
        return {role: size for role, size in self.report(*arguments)["roles"].items() if size}


class Labels(LabelsCase):
    def test_roles_modules_and_tensors_at_a_failure(self):
        self.assertNotIn("warning", self.record(*self.job(FAIL), status=1).stderr)
        report = self.report()
        self.assertEqual(self.roles(), AT_THE_FAILURE)
        self.assertEqual(
            [(module["name"], module["class"], module["bytes"]) for module in report["modules"]],
            [("first", "Layer", 3 * 64 * 256 + 256 + 25600), ("last", "Layer", 3 * 32 * 256 + 25600)],
        )
        self.assertEqual(
            {(each["name"], each["role"], each["shape"]) for each in report["tensors"] if each["bytes"] == 64 * 256},
            {
                ("first.weight", "parameter", "[64, 64]"),
                ("first.weight.grad", "gradient", "[64, 64]"),
                ("first.weight.exp_avg", "optimizer-state", "[64, 64]"),
            },
        )
        self.assertEqual(
            self.query("SELECT operator, shape, dtype FROM failures WHERE kind = 'request'"),
            [("add", "[1048576, 1048576]", "float32")],
        )

    def test_every_step_is_labelled_though_the_model_is_gone_by_the_exit(self):
        self.record(*self.job("train(300)"))
        self.assertEqual(
            self.query(
                "SELECT role, module_path, operator, shape, dtype, backward, count(*) FROM tensors "
                "WHERE role <> 'input' GROUP BY 1, 2, 3, 4, 5, 6 HAVING count(*) > 1"
            ),
            [
                ("activation", "first", "add", "[100, 64]", "float32", 0, 300),
                ("gradient", "first", "add", "[64, 64]", "float32", 1, 300),
                ("gradient", "last", "add", "[32, 64]", "float32", 1, 300),
                ("temporary", None, "add", "[7, 7]", "float32", 0, 600),
                ("temporary", "first", "add", "[3, 5]", "bfloat16", 0, 300),
                ("temporary", "last", "add", "[100, 64]", "float32", 0, 300),
                ("temporary", "last", "add", "[3, 5]", "bfloat16", 0, 300),
                # The very first comes before any walk has named its module.
                ("workspace", "first", "add", None, None, 0, 299),
                ("workspace", "last", "add", None, None, 0, 300),
            ],
        )
        counts = dict(self.query("SELECT role, count(*) FROM tensors GROUP BY 1"))
        self.assertEqual([counts[role] for role in ("input", "parameter", "optimizer-state")], [300, 2, 2])
        self.assertLessEqual(self.query("SELECT count(*) FROM walks")[0][0], 6, "steps that repeat need no walk")

    def test_what_is_kept_is_no_temporary_and_a_cache_is_known_by_its_name(self):
        source = """
            net, outputs, past_key_values = make_net(), [], []
            for _ in range(60):
                outputs.append(net(Tensor(4096, 64)))
                past_key_values.append(net.first(Tensor(2048, 64)))
                tape.clear()
            Tensor(2**20, 64)
            del outputs[:], past_key_values[:]
        """
        self.record(*self.job(source))
        roles = self.roles()
        self.assertEqual((roles["other"], roles["kv-cache"]), ((60 + 256) * MIB, 30 * MIB))
        self.assertEqual(self.report()["holders"][0]["name"], "outputs[]")

    def test_a_second_model_is_told_from_the_first(self):
        self.record(
            *self.job("student, teacher = make_net(), make_net(); teacher(Tensor(1, 1)); student(Tensor(1, 1))")
        )
        self.assertEqual(
            self.query("SELECT module_path FROM tensors WHERE shape = '[3, 5]' ORDER BY event"),
            [("teacher.first",), ("teacher.last",), ("first",), ("last",)],
        )

    def test_a_model_that_only_a_traceback_keeps_still_has_its_variables_name(self):
        source = """
            class Job: pass
            def main():
                encoder, job = Layer(weight=nn.Parameter(64, 64)), Job()
                job.head = Layer(weight=nn.Parameter(32, 64))
                job.head(encoder(Tensor(100, 64))); Tensor(2**20, 2**20)
            main()
        """
        self.record(*self.job(source), status=1)
        paths = self.query("SELECT module_path FROM tensors WHERE role = 'parameter' ORDER BY event")
        self.assertEqual(paths, [("encoder",), ("head",)])

    def test_an_exported_handle_is_a_holder_until_its_memory_is_freed(self):
        source = """
            for _ in range(3):
                shared = native.tensor(1024, 1024, 6, 0)
                assert native.export(shared)
            native.free_tensor(shared)
            seen = Tensor(512, 512); native.export(seen.impl)
        """
        self.record(*self.job(source))
        self.assertEqual(
            self.query("SELECT kind, bytes FROM held WHERE reason = 'exit' ORDER BY 1"),
            [("ipc", 8 * MIB), ("variable", MIB)],
        )

    def test_no_labels(self):
        self.gpumem("record", "--no-labels", "--", *self.job(FAIL), status=1)
        self.assertEqual(self.query("SELECT count(*) FROM requests")[0][0], 56)
        self.assertEqual(self.query("SELECT id FROM labels UNION SELECT id FROM shapes UNION SELECT id FROM walks"), [])

    def test_an_unknown_release_gets_a_warning_and_fewer_labels(self):
        done = self.record(*self.job("net = make_net(); net(Tensor(100, 64))"), env={"LAYOUT": "OLD_PYTORCH"})
        self.assertIn("how this PyTorch accumulates gradients", done.stderr)
        self.assertIn("cannot read this PyTorch's tensors", done.stderr)
        self.assertEqual(
            self.query("SELECT module_path FROM tensors WHERE shape = '[3, 5]' ORDER BY event"), [("first",), ("last",)]
        )
        self.assertEqual(self.query("SELECT * FROM tensors WHERE role IN ('activation', 'parameter')"), [])

    def test_a_child_that_was_forked_after_cuda_started(self):
        source = """
            import os
            for use in torch.cuda._is_in_bad_fork, torch.cuda._lazy_init:
                if not os.fork():
                    try:
                        torch.cuda._is_in_bad_fork(); use()
                    finally:
                        os._exit(0)
                os.wait()
        """
        self.record(*self.job(source))
        self.assertEqual(
            self.query("SELECT type, status, text FROM events WHERE type IN ('fork', 'failure') ORDER BY 1"),
            [("failure", 3, "CUDA_ERROR_NOT_INITIALIZED"), ("fork", None, None), ("fork", None, None)],
        )
        facts = "SELECT name, value = parent_pid FROM facts JOIN processes p ON p.id = process WHERE kind = 'process'"
        self.assertEqual(self.query(facts), [("forked-after-init", 1)])
        lines = [text for (text,) in self.query("SELECT text FROM sources")]
        self.assertIn("if not os.fork():", lines)
        self.assertIn("torch.cuda._is_in_bad_fork(); use()", lines)


class Keeping(LabelsCase):
    def test_they_survive_a_killed_collector(self):
        source = """
            import os, time
            train(2)
            open("trained", "w").close()
            while not os.path.exists("killed"):
                time.sleep(0.01)
        """
        recording = self.start_recording("--", *self.job(source, FAIL))
        wait_until(lambda: (self.folder / "trained").exists() and self.query("SELECT * FROM holders"))
        os.kill(recording.pid, signal.SIGKILL)
        (self.folder / "killed").touch()
        recording.communicate()
        self.assertEqual(self.roles(), AT_THE_FAILURE)
        self.assertIn("net.parameters()", [holder["name"] for holder in self.report()["holders"]])
        self.assertEqual(self.query("SELECT frame FROM source_lines GROUP BY 1 HAVING count(*) > 1"), [])

    def test_they_survive_trimming_and_copying(self):
        self.record(*self.job("train(700)\n", FAIL), status=1)
        keys = ("roles", "modules", "tensors", "holders")
        whole = self.report()
        self.run_program(BUILD / "tests" / "trim", "trace.db", (self.folder / "trace.db").stat().st_size // 2)
        self.gpumem("export", "--format=trace", "-o", "copy.db")
        report = self.report("copy.db")
        self.assertTrue(report["trimmed"])
        self.assertEqual([report[key] for key in keys], [whole[key] for key in keys])
        self.assertEqual(self.roles("copy.db"), AT_THE_FAILURE)

    def test_anonymizing_leaves_roles_and_shapes_and_no_names(self):
        self.record(*self.job(FAIL), status=1)
        self.gpumem("export", "--format=trace", "--anonymize", "-o", "shared.db")
        for name in (b"Layer", b"first.weight", b"net.parameters()", b"scratch = Tensor"):
            self.assertIn(name, (self.folder / "trace.db").read_bytes())
            self.assertNotIn(name, (self.folder / "shared.db").read_bytes())
        report = self.report("shared.db")
        self.assertEqual(self.roles("shared.db"), AT_THE_FAILURE)
        self.assertEqual((report["modules"], report["holders"], report["tensors"][0]["shape"]), ([], [], "[100, 64]"))

    def test_a_label_that_is_no_row_is_damage(self):
        self.record(*self.job("train(1)"))
        self.query("UPDATE allocations SET label = 9999")
        self.assert_refused("report", says="its table 'allocations' has an impossible row")


if __name__ == "__main__":
    main()
