"""What `record` tells the job's log: the verdict, and a warning of growth."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from recorded import StandinCase
from support import main

FAILS = """
    torch = Torch(); torch.init()
    torch.empty(2**40)
"""
# It would fill the GPU in 16 seconds.
LEAKS = """
    import select, sys, time
    torch = Torch(); torch.init(); step, started = free_bytes() // 80 // (2 * MIB) * 2 * MIB, time.monotonic()
    for turn in range(1, 80):
        torch.empty(step); torch.free(torch.empty(MIB), 0)
        if select.select([sys.stdin], [], [], max(started + turn * 0.2 - time.monotonic(), 0))[0]:
            break
    print(time.monotonic() - started, 0.2 * (turn + free_bytes() / step))
"""


class Log(StandinCase):
    def start(self, source, *options, name="job"):
        command = self.program(source, f"{name}.py")
        return self.start_recording("-o", f"{name}.db", *options, "--", *command, stdin=subprocess.PIPE)

    def test_a_job_that_dies_gets_its_verdict_and_one_fix(self):
        lines = self.record_source(FAILS + "    exit(1)", status=1).stderr.splitlines()
        verdict = self.report()["findings"][0]
        self.assertEqual(
            lines[:2],
            [f"gpumem: error: {verdict['summary']} [oversized-request]", f"gpumem:   fix: {verdict['fixes'][0]}"],
        )
        self.assertEqual(len(lines), 3)

    def test_a_handle_after_the_last_request_does_not_make_a_leak_a_list(self):
        self.record_source("""
            torch = Torch(); torch.init()
            for step in range(30):
                torch.empty(20 * MIB)
                make("cuStreamCreate", 0)
        """)
        self.assertIn("keeps 20 MiB more", self.gpumem("report").stdout)

    def test_quiet(self):
        done = self.gpumem("record", "--quiet", *self.program(FAILS + "    exit(1)"), status=1)
        self.assertRegex(done.stderr, r"\Agpumem: wrote .*\n\Z")

    def hangs(self):
        recording = self.start(FAILS + "    os.write(2, b'epoch 1:  40%'); input()", name="hangs")
        self.assertEqual(recording.stderr.readline(), "epoch 1:  40%\n")
        first = recording.stderr.readline()
        self.assertRegex(first, r"^gpumem: error: .*hangs.py:2.*\[oversized-request\]")
        while "still running" not in (line := recording.stderr.readline()):
            self.assertRegex(line, "^gpumem: +(fix|or): ")
        self.assertEqual(recording.communicate("\n")[1].count(first), 1)

    def recovers_late(self):
        source = """
            torch = Torch(); torch.init()
            for size in [MIB] * 4 + [2**40] + [MIB] * 4:
                if (block := torch.empty(size)) < 0:
                    input()
                else:
                    torch.free(torch.empty(MIB), 0); torch.free(block, 0)
        """
        recording = self.start(source, name="late")
        self.assertTrue(any("still running" in line for line in recording.stderr))
        self.assertRegex(recording.communicate("\n")[1], r"\A\ngpumem: the job has got over .*\ngpumem: wrote")

    def recovers(self):
        source = """
            import time
            torch = Torch(); torch.init()
            for size in [2**40, 2**39] + [MIB] * 25:
                if (block := torch.empty(size)) > 0:
                    torch.free(torch.empty(MIB), 0); torch.free(block, 0); time.sleep(0.2)
        """
        self.assertRegex(self.start(source, name="recovers").communicate()[1], r"\Agpumem: wrote .*\n\Z")

    def serves_on(self):
        source = """
            import select, sys
            torch = Torch(); torch.init(); step = free_bytes() // 20
            while not select.select([sys.stdin], [], [], 0.02)[0]:
                torch.free(torch.empty(MIB), 0)
                torch.empty(step)
        """
        recording = self.start(source, name="serves")
        verdict = next(line for line in recording.stderr if "error" in line)
        failed = int(re.search(r"a leak filled the GPU, and ([\d,]+) requests failed", verdict)[1].replace(",", ""))
        self.assertLess(failed, 1000, "it did not wait 30 seconds for a step to complete")
        recording.communicate("\n")

    def leaks(self):
        recording = self.start(LEAKS, name="leaks")
        warning = next(line for line in recording.stderr if line != "\n")
        printed, rest = recording.communicate("\n")
        warned_at, full_at = map(float, printed.split())
        told = re.match(
            r"gpumem: warning: at this rate the GPU is full in about (\d+) seconds: leaks.py:4 keeps", warning
        )
        self.assertTrue(told, warning)
        # A busy machine delays the warning, after the time left was worked out.
        self.assertTrue(0.8 * (full_at - warned_at) <= int(told[1]) <= full_at - 4, (warning, printed))
        self.assertNotIn("warning", rest)

    def test_jobs_that_go_on(self):
        jobs = (self.hangs, self.recovers, self.recovers_late, self.serves_on, self.leaks)
        with ThreadPoolExecutor(len(jobs)) as pool:
            runs = {job.__name__: pool.submit(job) for job in jobs}
        for name, run in runs.items():
            with self.subTest(name):
                run.result()


if __name__ == "__main__":
    main()
