"""The command gets each signal once, however it is sent."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from recorded import StandinCase
from support import main

# Takes each signal as it comes, so that two are not merged.
LISTENER = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
if sys.argv[1:] == ["apart"]:
    os.setsid()
print(os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(int(number), flush=True)
"""
NUMBERS = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN]


def children_of(pid):
    parents = subprocess.run(["cat", *Path("/proc").glob("[0-9]*/stat")], capture_output=True, text=True).stdout
    return [int(line.split()[0]) for line in parents.splitlines() if line.rpartition(")")[2].split()[1:2] == [str(pid)]]


class Signals(StandinCase):
    def start(self, *arguments):
        self.recording = self.start_recording(sys.executable, "-c", LISTENER, *arguments)
        self.command = int(self.recording.stdout.readline())
        self.addCleanup(lambda: self.recording.returncode is None and os.kill(self.command, signal.SIGKILL))
        time.sleep(0.2)
        self.everyone = [self.recording.pid, *children_of(self.recording.pid)]

    def assert_once(self, *ways):
        """Each way is a list of pids. What is passed on keeps its order, so a last signal ends the test."""
        for pids in ways:
            for number in NUMBERS:
                for pid in pids:
                    os.kill(pid, number)
                self.assertEqual(self.recording.stdout.readline(), f"{int(number)}\n")
            time.sleep(0.3)
        self.recording.send_signal(signal.SIGUSR2)
        self.assertEqual(self.recording.stdout.read(), "")
        self.assertEqual(self.recording.wait(), 0)

    def test_to_the_group_to_record_and_to_everyone(self):
        self.start()
        self.assert_once([-self.recording.pid], [self.recording.pid], self.everyone, self.everyone[::-1])

    def test_a_command_that_leaves_the_group(self):
        self.start("apart")
        self.assert_once([-self.recording.pid], self.everyone)

    def test_by_name(self):
        self.start()

        def matching(word, file):
            return [pid for pid in self.everyone if word in Path(f"/proc/{pid}/{file}").read_text()]

        self.assert_once(
            matching("gpumem", "comm"), matching("gpumem\0record", "cmdline"), matching("sigwait", "cmdline")
        )

    def test_with_the_witness_killed(self):
        self.start()
        (witness,) = set(self.everyone) - {self.recording.pid, self.command}
        os.kill(witness, signal.SIGKILL)
        time.sleep(0.2)
        self.assert_once([self.recording.pid])


if __name__ == "__main__":
    main()
