import os
import pickle
import pty
import shutil
import subprocess

from histories import SnapshotCase, frames, freed, fresh
from support import DATA, GPUMEM, MIB, ROOT, line_of, main

TORCH = ("/env/lib/python3.12/site-packages/torch/nn/linear.py", 1)
PACKAGE = ("/env/lib/python3.12/site-packages/vllm/model.py", 2)
STANDARD = ("/usr/lib/python3.12/threading.py", 3)
STUB = ("/env/bin/vllm", 4)
USER = ("/home/torch/train.py", 5)


class Lines(SnapshotCase):
    def test_which_frame_is_shown(self):
        for stack, line in (
            ([TORCH, PACKAGE, USER, STANDARD], 5),
            ([TORCH, PACKAGE, STANDARD, STUB], 2),
            ([TORCH, STANDARD], 1),
        ):
            self.import_history(fresh(0, 20, frames=frames(*stack)))
            self.assertEqual(self.report()["pools"][0]["peak_lines"][0]["line"], line)

    def test_lines_are_those_at_the_peak(self):
        a, b, c = (frames(("job.py", line)) for line in (1, 2, 3))
        self.import_history(
            fresh(0, 20, frames=a)
            + fresh(20, 30, frames=b)
            + fresh(50, 20, frames=a)
            + freed(20, 30)
            + fresh(70, 12, frames=c)
        )
        lines = [
            (line["location"], line["bytes"], line["requests"]) for line in self.report()["pools"][0]["peak_lines"]
        ]
        self.assertEqual(lines, [("job.py:1", 40 * MIB, 2), ("job.py:2", 30 * MIB, 1)])
        self.assertEqual(self.query("SELECT location, bytes, requests FROM peak_lines"), lines)

    def test_a_snapshot_with_no_history_has_no_timeline(self):
        blocks = [{"size": MIB, "requested_size": MIB, "state": "active_allocated", "frames": []}] * 20
        segment = {"device": 0, "address": 2**40, "total_size": 20 * MIB, "stream": 0, "segment_type": "large"}
        (self.folder / "state").write_bytes(pickle.dumps({"segments": [{**segment, "blocks": blocks}]}))
        self.assertRegex(
            self.gpumem("report", "state").stdout, r"reserved +20 MiB at peak\n +requested +20 MiB at peak\n"
        )

    def test_names_cannot_drive_the_terminal(self):
        self.import_history(fresh(0, 20, frames=frames(("\x1b[2J\n.py", 1))))
        self.assertIn("?[2J?.py:1", self.gpumem("report").stdout)


class Sample(SnapshotCase):
    def setUp(self):
        super().setUp()
        shutil.copyfile(ROOT / "samples" / "train.db", self.folder / "trace.db")

    def test_the_report_fits_a_screen_and_agrees_with_the_views(self):
        text = self.gpumem("report").stdout
        self.assertLessEqual(len(text.splitlines()), 40)
        self.assertIn(f"train.py:{line_of(ROOT / 'samples' / 'train.py', 'cross_entropy')} (backward)", text)
        report = self.report()
        self.assertEqual(self.query("SELECT sum(bytes) FROM peak_lines"), [(report["peak_requested_bytes"],)])
        self.assertEqual(self.query("SELECT count(*) FROM requests"), [(report["requests"],)])

    def test_the_verdict_comes_first_and_in_one_screen(self):
        for trace in sorted((DATA / "traces").glob("*.xz")):
            with self.subTest(trace.name):
                lines = self.gpumem("report", trace).stdout.splitlines()
                self.assertRegex(lines[1], "^(error: |warning: |No failure or )")
                self.assertLessEqual(len(lines), 40)

    def test_colour_only_on_a_terminal_that_wants_it(self):
        for refusal, label in (("", b"\x1b[1;31mcheck FAILED:\x1b[m"), ("1", b"\ncheck FAILED: ")):
            terminal, screen = pty.openpty()
            env = {**self.env, "TERM": "xterm", "NO_COLOR": refusal}
            command = [GPUMEM, "report", "--max-peak=1"]
            with (
                subprocess.Popen(command, cwd=self.folder, env=env, stdout=screen, stderr=screen),
                open(terminal, "rb") as shown,
            ):
                os.close(screen)
                self.assertIn(label, shown.readline() + shown.readline())

    def test_output_file(self):
        self.gpumem("report", "-o", "out.txt")
        self.assertEqual((self.folder / "out.txt").read_text(), self.gpumem("report").stdout)
        self.assert_refused("report", "-o", "trace.db", says="would overwrite the trace")
        self.assertIn("No space left", self.run_program("sh", "-c", f"'{GPUMEM}' report >/dev/full", status=3).stderr)

    def test_broken_traces(self):
        whole = (self.folder / "trace.db").read_bytes()
        for damage, says in (
            (b"", "is empty"),
            (b"text" * 100, "not an SQLite file"),
            (whole[: len(whole) // 2], "damaged or cut short"),
            ("PRAGMA application_id = 1", "another program's database"),
            ("PRAGMA user_version = 99", "upgrade gpumem"),
            ("UPDATE stacks SET caller = id", "'stacks' has an impossible row"),
            ("UPDATE allocations SET site = 1e9", "'allocations' has an impossible row"),
            ("UPDATE allocations SET size = -1", "'allocations' has an impossible row"),
            ("DROP TABLE events", "damaged"),
        ):
            with self.subTest(says):
                (self.folder / "bad.db").write_bytes(damage if isinstance(damage, bytes) else whole)
                if isinstance(damage, str):
                    self.query(damage, trace="bad.db")
                for verb in ("report", "replay"):
                    self.assert_refused(verb, "bad.db", says=says)
        self.assert_refused("report", "missing.db", says="missing.db: No such file")

    def test_a_trace_that_a_result_would_overwrite_is_kept(self):
        self.import_history(fresh(0, 20))
        trace = (self.folder / "trace.db").read_bytes()
        for verb, form in (("report", "json"), ("export", "trace"), ("export", "csv")):
            (self.folder / "other.db").write_bytes(trace)
            self.gpumem(verb, f"--format={form}", "-o", "other.db")
            self.assertEqual((self.folder / "other.db.old").read_bytes(), trace)
            (self.folder / "other.db.old").unlink()
        self.gpumem("report", "-o", "other.db")
        self.assertFalse((self.folder / "other.db.old").exists())


class Manual(SnapshotCase):
    def test_the_format_page_names_every_table_and_view(self):
        self.import_history([])
        page = (ROOT / "docs" / "trace-format.md").read_text()
        for (name,) in self.query("SELECT name FROM sqlite_master"):
            self.assertIn(f"`{name}`", page)


if __name__ == "__main__":
    main()
