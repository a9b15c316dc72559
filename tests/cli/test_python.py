"""Python stacks, on every CPython that the machine has. GPUMEM_PYTHONS adds more, separated by colons."""

import os
import shutil
import sys
from pathlib import Path

from recorded import StandinCase
from support import BUILD, main

SOURCE = """
    start()
    def données(size):
        return [alloc(n) for n in (size,)]
    class Model:
        def __init__(self, size):
            données(size)
    def steps():
        for _ in range(200):
            yield Model(1)
        données(
            2
        )
    list(steps())
    for n in range(3, 40):
        exec(compile("\\n" * n + "alloc(n)", f"cell-{n}.py", "exec"))
"""


def interpreters():
    found = [sys.executable, *os.environ.get("GPUMEM_PYTHONS", "").split(":")]
    for minor in range(9, 30):
        found += map(str, Path.home().glob(f".pyenv/versions/3.{minor}.*/bin/python"))
        found.append(shutil.which(f"python3.{minor}", path="/usr/local/bin:/usr/bin"))
    return sorted({os.path.realpath(path) for path in found if path})


class PythonStacks(StandinCase):
    def stack(self, size):
        return self.query(
            """SELECT f.line, f.function FROM stack_frames f
               WHERE stack = (SELECT stack FROM allocations a JOIN sites s ON s.id = a.site
                              WHERE size = ? ORDER BY event DESC)
               AND file LIKE '%模型.py' AND function <> '<listcomp>' ORDER BY depth""",
            size,
        )

    def test_files_lines_and_functions(self):
        for python in interpreters():
            with self.subTest(python):
                done = self.record(*self.program(SOURCE, name="模型.py", python=python))
                self.assertNotIn("warning", done.stderr)
                self.assertEqual(self.stack(1), [(3, "données"), (6, "__init__"), (9, "steps"), (13, "<module>")])
                self.assertEqual(self.stack(2), [(3, "données"), (10, "steps"), (13, "<module>")])
                cells = self.query("SELECT file, line FROM requests WHERE size > 2 ORDER BY size")
                self.assertEqual(cells, [(f"cell-{n}.py", n + 1) for n in range(3, 40)])

    def test_a_child_has_the_stack_that_its_parent_had(self):
        self.record_source(
            """
            import os
            start()
            for size in (1, 2):
                alloc(size)
                if size == 1 and os.fork():
                    os.wait()
                    break
            """
        )
        self.assertEqual(
            self.query("SELECT count(DISTINCT pid), count(line), count(DISTINCT line) FROM requests"), [(2, 2, 1)]
        )

    def test_a_very_deep_stack_keeps_both_ends(self):
        self.record_source("""start()
library = compile("def down(n): return down(n - 1) if n else alloc(1)", "/site-packages/deep.py", "exec"); exec(library)
down(900)
down(900)
down(400)""")
        gaps = "SELECT count(*) FROM stack_frames f WHERE f.stack = s.stack AND f.file = '<frames left out>'"
        self.assertEqual(
            self.query(f"SELECT r.line, ({gaps}) FROM requests r JOIN sites s ON s.id = r.site ORDER BY 1"),
            [(3, 1), (4, 1), (5, 0)],
        )

    def test_a_very_deep_native_stack_keeps_both_ends(self):
        self.record(BUILD / "tests" / "deep_stack")
        stack = "SELECT native_stack FROM sites WHERE kind = 'plain'"
        frames = self.query(f"SELECT function, file FROM stack_frames WHERE stack = ({stack}) ORDER BY depth")
        names = [function or file for function, file in frames]
        self.assertLess(names.index("descend"), names.index("<frames left out>"))
        self.assertLess(names.index("<frames left out>"), names.index("main"))

    def test_an_unknown_python_gets_native_stacks(self):
        self.assertIn("warning: Python 3.99.0 has a layout", self.record(BUILD / "tests" / "future_python").stderr)
        self.assertEqual(self.query("SELECT function FROM requests"), [("main",)])

    def test_the_users_own_sitecustomize_still_runs(self):
        source = (
            "import sys, sitecustomize; print(getattr(sitecustomize, 'mine', 0), any('shims' in p for p in sys.path))"
        )
        self.assertEqual(self.record_source(source).stdout, "0 False\n")
        (self.folder / "site-packages" / "sitecustomize.py").write_text("mine = 1")
        self.assertEqual(self.record_source(source).stdout, "1 False\n")


if __name__ == "__main__":
    main()
