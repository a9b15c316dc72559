"""Recordings under a real Slurm, on the stand-in driver.

The cluster is this host alone. It runs in namespaces of its own, so that it listens only on a private loopback
device, and no daemon outlives the test.
"""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from recorded import StandinCase
from support import GPUMEM, main

os.environ["PATH"] += ":/usr/sbin"
ISOLATE = ["unshare", "--net", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
TASKS = 4
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
MpiDefault=none
KillWait=120
MessageTimeout=60
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# After SIGTERM it saves for a while, as a real job does, and a second signal would show then.
TASK = """
    import signal, sys
    wanted = {signal.SIGUSR1, signal.SIGTERM}; signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    start(); [alloc(512) for _ in range(100 + int(os.environ["SLURM_PROCID"]))]
    run = os.environ["SLURM_JOB_ID"] + "-" + os.environ.get("SLURM_RESTART_COUNT", "0")
    log = open(f"signals.{run}.{os.environ['SLURM_PROCID']}", "w", buffering=1)
    patience = 0 if sys.argv[1:] or not run.endswith("-0") else 600
    while got := signal.sigtimedwait(wanted, patience):
        sender = open(f"/proc/{got.si_pid}/comm").read().strip()
        print(signal.Signals(got.si_signo).name, sender, sep=":", file=log)
        patience = 1 if got.si_signo == signal.SIGTERM else patience
    alloc(512)
"""


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.25)


@unittest.skipUnless(os.getpid() == 1, "needs root, and Slurm from the packages slurmctld, slurmd and slurm-client")
class Slurm(StandinCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        folder = Path(scratch.name)
        folder.chmod(0o755)
        socket.sethostname("localhost")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        # With no address but 127.0.0.1, Slurm does not come up.
        subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
        cls.start_daemon(folder, "munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists)
        cls.start_daemon(folder, "slurmctld", "-D")
        cls.start_daemon(folder, "slurmd", "-D")
        wait_for(lambda: subprocess.run(["sinfo", "-ho%t"], capture_output=True).stdout == b"idle\n")

    @classmethod
    def start_daemon(cls, folder, *command):
        with (folder / f"{command[0]}.log").open("w") as log:
            daemon = subprocess.Popen(command, stdout=log, stderr=log)
        cls.addClassCleanup(daemon.wait)
        cls.addClassCleanup(daemon.send_signal, signal.SIGKILL)

    def srun(self, *arguments):
        return ["srun", f"-n{TASKS}", GPUMEM, "record", "-o", "trace.%j.db", "--", *self.program(TASK), *arguments]

    def submit(self):
        """Returns the job's id, once its tasks are ready."""
        options = ["--parsable", f"-n{TASKS}", "--requeue", "--time=10"]
        job = self.run_program("sbatch", *options, "--wrap", shlex.join(self.srun())).stdout.strip()
        wait_for(lambda: len(self.signals(f"{job}-0")) == TASKS)
        return job

    def signals(self, run):
        return [path.read_text().split() for path in self.folder.glob(f"signals.{run}.*")]

    def state(self, job):
        return self.run_program("squeue", "-ho%T", "--states=all", "-j", job).stdout.strip()

    def assert_whole(self, run, signals=""):
        """`signals` is a pattern. Slurm signals every process, so gpumem has nothing to pass on."""
        self.assertEqual(len(self.signals(run)), TASKS)
        for got in self.signals(run):
            self.assertRegex(" ".join(got).replace(":slurmstepd", ""), f"^{signals}$")
        self.assertEqual(list(self.folder.glob("*.spool")), [])
        for rank in range(TASKS):
            report = self.report(f"trace.{run}.{rank}.db")
            self.assertEqual((report["requests"], report["complete"], report["exit_status"]), (101 + rank, True, 0))

    def test_srun(self):
        self.run_program(*self.srun("at-once"))
        self.assert_whole(next(self.folder.glob("signals.*")).name.split(".")[1])

    def test_scancel(self):
        job = self.submit()
        self.run_program("scancel", "--signal=USR1", job)
        wait_for(lambda: all(self.signals(f"{job}-0")))
        self.run_program("scancel", job)
        wait_for(lambda: self.state(job) == "CANCELLED")
        self.assert_whole(f"{job}-0", "SIGUSR1 SIGTERM")

    def test_a_requeue(self):
        job = self.submit()
        self.run_program("scontrol", "requeue", job)
        wait_for(lambda: self.state(job) == "PENDING")
        self.assert_whole(f"{job}-0", "SIGTERM")
        self.run_program("scontrol", "update", f"JobId={job}", "StartTime=now")
        wait_for(lambda: self.state(job) == "COMPLETED")
        self.assert_whole(f"{job}-1")

    def test_a_time_limit(self):
        job = self.submit()
        self.run_program("scontrol", "update", f"JobId={job}", "EndTime=now+1")
        wait_for(lambda: self.state(job) == "TIMEOUT")
        # Slurm itself sends one for the limit, and one as it ends the job.
        self.assert_whole(f"{job}-0", "SIGTERM( SIGTERM)?")


if __name__ == "__main__":
    installed = all(map(shutil.which, ("munged", "slurmctld", "slurmd", "srun", "ip")))
    if os.getpid() != 1 and installed and not subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
        os.execvp("unshare", [*ISOLATE, sys.executable, *sys.argv])
    main()
