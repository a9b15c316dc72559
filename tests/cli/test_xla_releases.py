"""Real TensorFlow and JAX, with their own allocators, over a stand-in driver that runs no kernel.

GPUMEM_TENSORFLOWS lists folders, each from `pip install --target FOLDER tensorflow==VERSION`, separated by colons.
GPUMEM_JAXES does the same for `jax jax-cuda13-plugin`, from 0.12.
"""

import json
import os
import re
import unittest

from recorded import STANDIN, StandinCase
from support import GIB, MIB, main

TENSORFLOWS, JAXES = (
    list(filter(None, os.environ.get(f"GPUMEM_{name}", "").split(":"))) for name in ("TENSORFLOWS", "JAXES")
)
LIBRARIES = "cudart.so.12 cudart.so.13 cublas.so.12 cublasLt.so.12 cufft.so.11 cusolver.so.11 cusparse.so.12 cudnn.so.9"

TENSORFLOW = """
    import contextlib, json, random, tensorflow as tf
    empty = lambda size: tf.raw_ops.Empty(shape=[size], dtype=tf.float32)
"""
LIMIT = (
    "tf.config.set_logical_device_configuration(tf.config.list_physical_devices('GPU')[0], "
    "[tf.config.LogicalDeviceConfiguration(memory_limit={})])"
)
TENSORFLOW_CHURN = """
    choice, kept = random.Random(1), []
    for _ in range(600):
        kept.append(empty(choice.randrange(1, 2 ** choice.randrange(1, 26))))
        if len(kept) > 40:
            kept.pop(choice.randrange(40))
    graph = tf.function(lambda size: [empty(size + each) for each in range(8)], autograph=False)
    graph(tf.constant(3 * MIB))
    print(json.dumps(tf.config.experimental.get_memory_info("GPU:0")))
"""
TRAINING = """
    import tensorflow as tf
    weight, kept = tf.Variable(tf.zeros([2048, 4096])), []
    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            for _ in range(int(os.environ["LAYERS"])):
                x = tf.tanh(x * weight)
        weight.assign_sub(tape.gradient(x, weight))
        return x
    for _ in range(100):
        kept.append(step(weight))
"""
JAX = """
    import json, random, jax, numpy
    jax._src.hardware_utils.has_visible_nvidia_gpu = lambda: True
    choice, kept = random.Random(1), []
    while sum(each.nbytes for each in kept) < int(os.environ["MOST"]):
        size = choice.randrange(1, 2 ** choice.randrange(18, 26))
        kept.append(jax.device_put(numpy.zeros(size, numpy.uint8)).block_until_ready())
        if choice.random() < 0.4:
            kept.pop(choice.randrange(len(kept))).delete()
    print(json.dumps(jax.devices()[0].memory_stats()))
"""


class HollowCase(StandinCase):
    def setUp(self):
        super().setUp()
        links = self.folder / "libraries"
        links.mkdir()
        for name in ["cuda.so.1", *LIBRARIES.split()]:
            (links / f"lib{name}").symlink_to(STANDIN / "hollow" / "libcuda.so.1")
        self.env["LD_LIBRARY_PATH"] = f"{links}:{self.env['LD_LIBRARY_PATH']}"
        self.env["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"

    def run_release(self, folder, source, *options, status=0, **settings):
        settings["PYTHONPATH"] = f"{folder}:{self.folder / 'site-packages' / 'cupyx'}"
        done = self.gpumem("record", *options, *self.program(source), env=settings, status=status)
        self.assertNotIn("gpumem: warning", done.stderr)
        return json.loads(done.stdout.splitlines()[-1]) if done.stdout and not status else None

    def assert_replays_the_same(self):
        report, replay = self.report(), self.replay()
        self.assertEqual(replay["peak_reserved_bytes"], report["peak_reserved_bytes"])
        self.assertTrue(replay["repeats_recording"])
        return report


@unittest.skipUnless(TENSORFLOWS, "GPUMEM_TENSORFLOWS names no release")
class TensorFlow(HollowCase):
    def test_each_request_is_recorded(self):
        for folder in TENSORFLOWS:
            for growth in ("false", "true"):
                with self.subTest(folder, growth=growth):
                    theirs = self.run_release(
                        folder, TENSORFLOW + TENSORFLOW_CHURN[1:], TF_FORCE_GPU_ALLOW_GROWTH=growth
                    )
                    (pool,) = self.assert_replays_the_same()["pools"]
                    self.assertEqual((pool["pool"], pool["peak_in_use_bytes"]), ("tensorflow", theirs["peak"]))
                    callers = "SELECT count(*) FROM requests WHERE file LIKE '%job.py' AND line = ? AND size <> 1028"
                    self.assertEqual(self.query(callers, 2), [(600,)])
                    self.assertEqual(self.query(f"{callers} AND size >= ?", 9, 12 * MIB), [(8,)])
                    self.assertIn(("Empty_7",), self.query("SELECT DISTINCT operator FROM tensors"))

    def test_a_deep_graph_is_no_leak_and_a_kept_result_is_one(self):
        for folder in TENSORFLOWS:
            for layers, verdict in ((60, ["out-of-capacity"]), (3, ["leak", "job.py:11", "32 MiB more"])):
                with self.subTest(folder, layers=layers):
                    self.run_release(folder, TRAINING, status=1, STANDIN_CAPACITY=str(2 * GIB), LAYERS=str(layers))
                    self.finding(verdict[0], "error", *verdict[1:])

    def test_a_limit_that_is_no_whole_page_replays_as_it_ran(self):
        """TensorFlow 2.22 then keeps to no limit at all."""
        fill = "with contextlib.suppress(tf.errors.OpError): [empty(25 * MIB) for _ in range(12)]"
        job = f"{TENSORFLOW}    {LIMIT.format(1001)}\n    {fill}\n"
        for folder in TENSORFLOWS:
            with self.subTest(folder):
                self.run_release(folder, job)
                report = self.report()
                replay = self.replay(status=int(report["peak_reserved_bytes"] <= 1002 * MIB))
                self.assertEqual((replay["requests"], replay["warnings"]), (report["requests"], []))
                self.assertAlmostEqual(replay["peak_reserved_bytes"], report["peak_reserved_bytes"], delta=2 * MIB)

    def test_a_limit_that_is_too_low_gets_one_that_works(self):
        job = TENSORFLOW + "    {}\n    kept = [empty(100 * MIB) for _ in range(3)]\n"
        for folder in TENSORFLOWS:
            with self.subTest(folder):
                self.run_release(folder, job.format(LIMIT.format(1000)), status=1)
                fix = self.finding("out-of-capacity", "error", "400 MiB", "job.py:2")["fixes"][0]
                self.run_release(folder, job.format(re.search(r"tf\.config.*", fix)[0]))


@unittest.skipUnless(JAXES, "GPUMEM_JAXES names no release")
class Jax(HollowCase):
    def run_until(self, folder, most, capacity, status=0):
        settings = {"STANDIN_CAPACITY": str(capacity), "MOST": str(most)}
        return self.run_release(folder, JAX, "--jax-requests", status=status, **settings)

    def test_a_default_pool_that_grew_replays_the_same(self):
        for folder in JAXES:
            with self.subTest(folder):
                theirs = self.run_until(folder, 3300 * MIB, 4 * GIB)
                self.assertGreater(theirs["peak_pool_bytes"], 3 * GIB)
                report = self.assert_replays_the_same()
                self.assertEqual(
                    (report["requests"], report["pools"][0]["peak_in_use_bytes"], report["peak_reserved_bytes"]),
                    (theirs["num_allocs"], theirs["peak_bytes_in_use"], theirs["peak_pool_bytes"]),
                )
                self.assertNotIn("error", [severity for _, severity in self.findings()])

    def test_one_that_fills_the_gpu_fails_at_the_same_request(self):
        for folder in JAXES:
            with self.subTest(folder):
                self.run_until(folder, 2 * GIB, 2 * GIB, status=1)
                report, replay = self.report(), self.replay(status=1)
                for key in ("requests", "peak_reserved_bytes"):
                    self.assertEqual(replay[key], report[key])


if __name__ == "__main__":
    main()
