import signal
import textwrap

from gpu import GpuCase, needs
from support import main

TENSORS = """
    import os, signal, torch
    tensors = [torch.empty(256, device="cuda") for _ in range(5000)]
"""


@needs("torch")
class Kills(GpuCase):
    def record_killed(self, ending):
        (self.folder / "job.py").write_text(textwrap.dedent(TENSORS) + ending)
        self.record_python("job.py", status=-signal.SIGKILL, start_new_session=True)
        report = self.report()
        self.assertEqual((report["requests"], report["complete"]), (5000, True))
        self.assertEqual(self.query("SELECT count(*), min(line), max(line) FROM requests"), [(5000, 3, 3)])

    def test_a_job_that_kills_itself_leaves_every_request(self):
        self.record_killed("os.kill(os.getpid(), signal.SIGKILL)")

    def test_a_group_that_is_killed_is_recovered(self):
        self.record_killed("os.killpg(0, signal.SIGKILL)")
        self.assertFalse((self.folder / "trace.db.spool").exists())


if __name__ == "__main__":
    main()
