"""Every verb shows that it is at work once it has run for a second, but only on a terminal, and leaves no trace."""

import contextlib
import os
import pty
import re
import select
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from recorded import StandinCase
from support import BUILD, DATA, GPUMEM, ROOT, main
from test_manual import verbs
from test_rmm_log import LOG

CLEAR = "\r\033[K"
SAMPLE = ROOT / "samples" / "train.db"
# Each waits for the pipe that has its name.
WAITING = {
    "record": None,
    "watch": ["late.db"],
    "report": ["report"],
    "replay": ["replay", "--device=sim"],
    "tune": ["tune", "--device=sim"],
    "fit": ["2=fit", f"4={DATA}/sizes/gpt2_batch.4.db.xz", "--pool-limit=2GiB"],
    "diff": ["diff", str(SAMPLE)],
    "import": ["import", "-o", "imported.db"],
    "export": ["export", "--format=csv"],
    "doctor": ["--python=./python"],
}
LINGERS = """
    import subprocess, sys
    child = "from standin import *; start(); print(flush=True); open('record').read()"
    subprocess.Popen([sys.executable, "-c", child], stdout=subprocess.PIPE).stdout.readline()
"""


class Progress(StandinCase):
    def on_terminal(self, *arguments, then=None, env=None):
        """What a terminal is sent. `then` is called once that has a line of progress."""
        ours, theirs = pty.openpty()
        env = {**self.env, "TERM": "xterm", **(env or {})}
        streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
        sent = b""
        with subprocess.Popen([GPUMEM, *arguments], cwd=self.folder, env=env, **streams) as verb:
            os.close(theirs)
            with contextlib.suppress(OSError):
                while select.select([ours], [], [], 60)[0]:
                    sent += os.read(ours, 65536)
                    if then and re.search(rb"\033\[Kgpumem \w+: .*, \d+ s", sent):
                        then = then() and None
            verb.kill()
        os.close(ours)
        return sent.decode()

    def release(self, verb):
        if verb == "watch":
            shutil.copy(SAMPLE, self.folder / "whole.db")
            (self.folder / "whole.db").rename(self.folder / "late.db")
            return
        small = (DATA / "sizes" / "gpt2_batch.2.db.xz").read_bytes()
        (self.folder / verb).write_bytes({"record": b"", "doctor": b"", "fit": small}.get(verb, LOG.encode()))

    def test_every_verb(self):
        self.assertCountEqual(WAITING, verbs())
        waiting = {**WAITING, "record": self.program(LINGERS)}
        (self.folder / "python").write_text("#!/bin/sh\nmkdir once 2>/dev/null && cat doctor\nexit 1\n")
        (self.folder / "python").chmod(0o755)
        with ThreadPoolExecutor(len(WAITING)) as pool:
            runs = {}
            for verb, arguments in waiting.items():
                os.mkfifo(self.folder / verb)
                runs[verb] = pool.submit(self.on_terminal, verb, *arguments, then=lambda verb=verb: self.release(verb))
        for verb, run in runs.items():
            with self.subTest(verb):
                sent = run.result()
                self.assertRegex(sent, rf"\033\[Kgpumem {verb}: [^\r]*, [1-9]\d* s")
                # Each line is taken back before anything else is printed.
                left = re.sub(rf"\r\033\[Kgpumem {verb}: [^\r]*, \d+ s(?=\r\033\[K)", "", sent)
                self.assertNotIn(f"{CLEAR}gpumem {verb}: ", left)
                self.assertIn("\n", left)

    def test_a_bar_for_the_events_that_a_child_reads(self):
        env = {"FAULT": "hang", "GPUMEM_PLUGIN_TIMEOUT": "1.5"}
        sent = self.on_terminal("replay", SAMPLE, f"--strategy={BUILD}/tests/plugins/faulty.so", env=env)
        self.assertRegex(sent, r"gpumem replay: \[#+ *\] reading events")

    def test_none_from_a_quick_verb_a_running_command_or_a_dumb_terminal(self):
        self.assertNotIn("\033", self.on_terminal("export", "--help"))
        self.assertNotIn("\033", self.on_terminal("record", "sleep", "1.3"))
        self.assertNotIn("\033", self.on_terminal("watch", "missing.db", env={"TERM": "dumb"}))
        self.assertNotIn("\033", self.gpumem("watch", "missing.db", status=2).stderr)


if __name__ == "__main__":
    main()
