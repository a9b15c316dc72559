"""`gpumem fit -- COMMAND`, on the stand-in driver."""

import json
import os
import random
import select
import signal
import subprocess
import time
from pathlib import Path

from recorded import StandinCase, wait_until
from support import GIB, GPUMEM, main

# It would run for ever. Each run adds its size to the file `runs`.
JOB = """
import signal, subprocess, sys, time; start(); n = int(sys.argv[1])
print(n, file=open("runs", "a"), flush=True)
weights = alloc(100 * MIB)
{before}
while {goes_on}:
    kept = [alloc(size) or sys.exit(1) for size in {sizes}]
    last = alloc(2 * MIB) or sys.exit(1)
    {during}
    for address in [*kept, last]:
        free(address)
    time.sleep(0.02)
"""
SAVES = """
for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD:
    signal.signal(number, lambda *_: open("checkpoint", "w"))
worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(os.getpid(), worker.pid, file=open("pids", "a"), flush=True)
"""


class Command(StandinCase):
    def setUp(self):
        super().setUp()
        (self.folder / "tmp").mkdir()
        self.env |= {"STANDIN_CAPACITY": str(2 * GIB), "TMPDIR": str(self.folder / "tmp")}

    def job(self, sizes="[6 * n * MIB]", before="", during="", steps=None):
        goes_on = f"(step := globals().get('step', 0) + 1) <= {steps}" if steps else "True"
        return [*self.program(JOB.format(sizes=sizes, before=before, during=during, goes_on=goes_on)), "{}"]

    def fit(self, *arguments, **options):
        return json.loads(self.gpumem("fit", "--format=json", *arguments, **options).stdout)

    def runs(self):
        return [int(size) for size in (self.folder / "runs").read_text().split()]

    def runs_at(self, job, size):
        return self.run_program(*job[:-1], size, status=None).returncode == 0

    def assert_all_gone(self):
        pids = (self.folder / "pids").read_text().split()
        self.assertTrue(pids)
        self.assertEqual([pid for pid in pids if Path("/proc", pid).exists()], [])
        self.assertFalse((self.folder / "checkpoint").exists())
        self.assertEqual(list((self.folder / "tmp").iterdir()), [])

    def test_an_endless_job_is_stopped_and_confirmed(self):
        done = self.gpumem(
            "fit", "--format=json", "--", *self.job(before=f"{SAVES}assert os.environ['GPUMEM_FIT'] == '1'")
        )
        answer, runs = json.loads(done.stdout), self.runs()
        self.assertEqual((answer["confirmed"], answer["runs"], answer["largest"]), (True, len(runs), runs[-1]))
        self.assertLessEqual(len(runs), 4)
        self.assertIn("scratch folder", done.stderr.splitlines()[0])
        self.assertIn("run 1, size 2: 114 MiB reserved; stopped after", done.stderr)
        self.assert_all_gone()
        brief = self.job(steps=3)
        self.assertEqual([self.runs_at(brief, answer["largest"] + more) for more in (0, 1)], [True, False])

    def test_ending_fit_ends_the_run(self):
        command = [GPUMEM, "fit", "--", *self.job(before=SAVES + "time.sleep(600)")]
        with subprocess.Popen(command, cwd=self.folder, env=self.env, stderr=subprocess.DEVNULL) as fit:
            wait_until(lambda: (self.folder / "pids").exists() and (self.folder / "pids").read_text())
            fit.terminate()
        self.assertEqual(fit.returncode, -signal.SIGTERM)
        self.assert_all_gone()

    def test_ending_fit_at_any_moment_leaves_nothing(self):
        command = [GPUMEM, "fit", "--", *self.job(before=SAVES)]
        for seed in range(3):
            (self.folder / "pids").write_text("")
            with subprocess.Popen(command, cwd=self.folder, env=self.env, stderr=subprocess.DEVNULL) as fit:
                wait_until((self.folder / "pids").read_text)
                time.sleep(random.Random(seed).random() * 2)
                fit.terminate()
            self.assert_all_gone()

    def test_the_reader_of_the_output_is_not_killed(self):
        fit = [GPUMEM, "fit", "--format=json", "--no-confirm", "--", *self.job()]
        done = self.run_program("bash", "-c", 'exec "$@" > >(cat)', "-", *fit)
        self.assertEqual(json.loads(done.stdout)["runs"], len(self.runs()))

    def test_killing_fit_kills_the_run(self):
        os.mkfifo(self.folder / "alive")
        job = self.job(before="alive = open('alive', 'w'); time.sleep(600)")
        fit = subprocess.Popen([GPUMEM, "fit", "--", *job], cwd=self.folder, env=self.env, stderr=subprocess.DEVNULL)
        with fit, (self.folder / "alive").open() as alive:
            fit.kill()
            self.assertEqual(select.select([alive], [], [], 100)[0], [alive])

    def test_a_run_that_is_killed_is_no_want_of_memory(self):
        done = self.gpumem("fit", "--", *self.job(before=SAVES + "os.kill(os.getpid(), 9)"), status=2)
        self.assertIn("ended with status 137, and not for want of GPU memory", done.stderr)
        self.assert_all_gone()

    def test_a_failed_confirmation_is_refined(self):
        job = self.job("[6 * n * MIB, *[30 * MIB] * (n > 200)]", steps=3)
        answer = self.fit("--", *job)
        self.assertGreater(max(self.runs()), answer["largest"])
        self.assertLessEqual(answer["runs"], 5, self.runs())
        self.assertTrue(answer["confirmed"] and self.runs_at(job, answer["largest"]))
        self.assertFalse(self.runs_at(job, int(answer["largest"] * 1.02) + 1))

    def test_a_quick_loop_at_the_start_is_not_the_steps(self):
        job = self.job(before="[free(alloc(n * MIB)) for _ in range(50)]; time.sleep(2)", steps=3)
        self.assertEqual(self.fit("--pool-limit=702MiB", "--no-confirm", "--sizes=2,4", "--", *job)["largest"], 100)

    def test_a_limit_and_multiples(self):
        answer = self.fit("--pool-limit=702MiB", "--multiple=8", "--", *self.job(steps=3))
        self.assertEqual((answer["largest"], answer["confirmed"]), (96, True))
        self.assertEqual({size % 8 for size in self.runs()}, {0})

    def test_chosen_sizes_and_no_confirmation(self):
        answer = self.fit("--pool-limit=702MiB", "--sizes=9,5", "--no-confirm", "--", *self.job(steps=3))
        self.assertEqual((answer["largest"], answer["confirmed"], self.runs()), (100, False, [5, 9]))

    def test_a_larger_gpu_cannot_be_confirmed(self):
        answer = self.fit("--capacity=80GiB", "--", *self.job(steps=3))
        self.assertGreater(answer["largest"], 13000)
        self.assertFalse(answer["confirmed"])
        self.assertIn("this GPU has room only for", answer["not_seen"][-1])

    def test_jobs_that_hardly_fit(self):
        for mib, largest in (500, 3), (700, 2), (1000, 1), (3000, None):
            with self.subTest(mib):
                answer = self.fit("--", *self.job(f"[{mib} * n * MIB]", steps=3), status=0 if largest else 1)
                self.assertEqual((answer["largest"], answer["confirmed"]), (largest, bool(largest)))

    def test_small_sizes_that_are_padded_alike(self):
        answer = self.fit("--pool-limit=1102MiB", "--", *self.job("[-(-n // 128) * 100 * MIB]", steps=3))
        self.assertEqual((answer["largest"], answer["confirmed"]), (1280, True))

    def test_a_leak_has_no_safe_size(self):
        answer = self.fit("--", *self.job(during="alloc(2 * MIB)"), status=1)
        self.assertEqual((answer["verdict"], answer["largest"], answer["runs"]), ("leaks", None, 2))
        self.assertIn("job.py:8", answer["leak"])

    def test_another_failure_ends_the_search_with_its_output(self):
        done = self.gpumem("fit", "--", *self.job(before="assert n < 10, 'too few positions'", steps=3), status=2)
        self.assertIn("AssertionError: too few positions", done.stderr)
        self.assertIn(f"the run at size {self.runs()[-1]} ended with status 1", done.stderr.splitlines()[-1])
        self.assertEqual((len(self.runs()), done.stdout), (3, ""))

    def test_commands_that_cannot_be_fitted(self):
        self.assert_refused("fit", "--", *self.job("[MIB]", steps=3), says="the size changes nothing")
        self.assert_refused("fit", "--", "echo", "--batch={}", says="holds no GPU allocations")
        self.assert_refused("fit", "--", "./missing", "{}", says="cannot run ./missing")


if __name__ == "__main__":
    main()
