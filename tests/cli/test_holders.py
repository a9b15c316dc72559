"""The walk that finds what keeps arrays alive, and stored source lines, against a stand-in CuPy."""

import textwrap

from recorded import StandinCase
from support import MIB, main
from test_python import interpreters

START = """
    import cupy, gc, sys; start()
    def array(size=1):
        return cupy.ndarray(size * MIB)
    def fail():
        try:
            array(2**20)
        except MemoryError:
            pass
"""


class HoldersCase(StandinCase):
    def run_job(self, source, **options):
        done = self.record(*self.program(textwrap.dedent(START) + textwrap.dedent(source), **options))
        self.assertNotIn("warning", done.stderr)
        return done

    def holders(self, reason="failure"):
        last = "SELECT max(id) FROM walks WHERE reason = ?"
        rows = self.query(f"SELECT name, kind, bytes FROM held WHERE walk = ({last})", reason)
        return {name: (kind, size // MIB) for name, kind, size in rows}


class Holders(HoldersCase):
    def test_variables_on_every_python(self):
        source = """
            import collections, functools, threading, weakref
            class Slotted:
                __slots__ = ("unset", "value")
            class Trainer:
                shared = [array(2)]
                def fit(self, argument):
                    local, cell = array(3), array(4)
                    gone = weakref.ref(local)
                    (lambda: (cell, fail()))()
                    del local
                    print(gone())
            def serve():
                start(); mine = array(5)
                ready.set(); done.wait()
            @functools.lru_cache
            def cached(size):
                return array(size)
            trainer, slotted, ready, done = Trainer(), Slotted(), threading.Event(), threading.Event()
            trainer.outputs = [{"logits": array(), "sk-secret token": array()} for _ in range(300)]
            slotted.value = collections.deque([(array(6),)])
            sessions = {f"user{n}": array() for n in range(20)}
            rows = [cupy.ndarray(1024, array(10)) for _ in range(3)]
            cached(7)
            fixed = getattr(__builtins__, "frozendict", dict)(mask=array(9))
            threading.Thread(target=serve).start(); ready.wait()
            trainer.fit(array(8)); done.set()
        """
        for python in interpreters():
            with self.subTest(python):
                self.assertEqual(self.run_job(source, python=python).stdout, "None\n", "the walk keeps no reference")
                self.assertEqual(
                    self.holders(),
                    {
                        "trainer.outputs[]['logits']": ("variable", 300),
                        "trainer.outputs[][]": ("variable", 300),
                        "sessions[]": ("variable", 20),
                        "rows[]": ("view", 30),
                        "Trainer.shared[]": ("variable", 2),
                        "local": ("variable", 3),
                        "cell": ("variable", 4),
                        "mine": ("variable", 5),
                        "slotted.value[][]": ("variable", 6),
                        "cached": ("variable", 7),
                        "argument": ("variable", 8),
                        "fixed['mask']": ("variable", 9),
                    },
                )
                self.assertNotIn(b"sk-secret", (self.folder / "trace.db").read_bytes())
        first = self.report()["holders"][0]
        self.assertEqual(
            [first[key] for key in ("bytes", "tensors", "shape", "dtype")], [300 * MIB, 300, "[1048576]", "uint8"]
        )

    def test_an_exception_keeps_its_frames(self):
        source = """
            def step():
                hidden = array(100)
                raise KeyError
            try:
                step()
            except KeyError as error:
                fail()
                sys.last_value = error
        """
        self.run_job(source)
        self.assertEqual(self.holders(), {"error.__traceback__": ("exception", 100)})
        self.assertEqual(self.holders("exit"), {"sys.last_value.__traceback__": ("exception", 100)})

    def test_a_notebooks_results_and_last_error_come_after_its_variables(self):
        source = """
            class Shell:
                def get_ipython(self):
                    return self
            shell = Shell(); get_ipython = shell.get_ipython; shell.results = _oh = Out = {}
            _ = _1 = Out[1] = array(1); _2 = Out[2] = [array(2000)]
            model = {"layers": [array(4)]}; _3 = Out[3] = model["layers"][0]
            def cell():
                hidden = array(8000)
                raise KeyboardInterrupt
            try:
                cell()
            except KeyboardInterrupt as error:
                sys.last_value, shell.traceback = error, error.__traceback__
            try:
                array(7000)
            except MemoryError:
                pass
        """
        self.run_job(source)
        fixes = self.finding("held-by-notebook", "error", "9.77 GiB", "traceback")["fixes"]
        self.assertEqual([fix.partition(":")[0] for fix in fixes], ["drop the last error", "drop the results"])
        self.assertEqual(
            self.holders(),
            {
                "Out[]": ("variable", 1),
                "Out[][]": ("variable", 2000),
                "model['layers'][]": ("variable", 4),
                "sys.last_exc.__traceback__": ("exception", 8000),
            },
        )

    def test_the_main_threads_names_come_before_a_helpers(self):
        library = self.folder / "site-packages" / "trainer.py"
        library.write_text(
            "import threading\n"
            "def draw(bars, done): done.wait()\n"
            "def fit(model, fail):\n"
            "    done = threading.Event(); threading.Thread(target=draw, args=([[model]], done)).start()\n"
            "    fail(); done.set()\n"
        )
        self.run_job("import trainer; trainer.fit([array(5)], fail)")
        self.assertEqual(self.holders(), {"model[]": ("variable", 5)})

    def test_dead_cycles_are_named_and_are_not_collected_early(self):
        source = """
            class Node:
                def __init__(self):
                    self.me, self.payload = self, array(100)
            ballast = [[[n, (n, [])] for n in range(200)] for _ in range(5)]
            gc.collect()
            gc.callbacks.append(lambda phase, _: print("collected"))
            for _ in range(20):
                Node()
            fail()
            gc.callbacks.clear()
        """
        for python in interpreters():
            with self.subTest(python):
                self.assertEqual(self.run_job(source, python=python).stdout, "")
                self.assertEqual(self.holders(), {"Node.payload": ("cycle", 2000)})

    def test_a_waiting_coroutine_and_a_container_written_in_c(self):
        source = """
            import asyncio, queue
            async def handle(size):
                image = array(size); await asyncio.sleep(0)
            async def last():
                fail()
            async def main():
                inbox = queue.SimpleQueue()
                for _ in range(9): inbox.put(array(2))
                await asyncio.gather(handle(10), handle(20), last())
            asyncio.run(main())
        """
        for python in interpreters():
            with self.subTest(python):
                self.run_job(source, python=python)
                self.assertEqual(self.holders(), {"image": ("coroutines", 30), "inbox[]": ("variable", 18)})

    def test_a_librarys_global(self):
        (self.folder / "site-packages" / "library.py").write_text("cache = {}\n")
        self.run_job("import library; library.cache[1] = [array(100), array(50)]; fail()")
        self.assertEqual(self.holders(), {"library.cache[][]": ("variable", 150)})

    def test_a_fix_names_the_users_variables_and_no_librarys(self):
        helper = """
            import threading
            history = []
            def fill(kept, make):
                while True: kept.append(make())
            def log(make):
                while True: history.append(make())
            def wait_for(make):
                found = []
                thread = threading.Thread(target=fill, args=[found, make]); thread.start(); thread.join()
        """
        step = "def step(): start(); array(10); array(20); return array(100)\n"
        for place, named in ((".", True), ("site-packages", False)):
            (self.folder / place / "helper.py").write_text(textwrap.dedent(helper))
            for call, name in (("log", "helper.history"), ("wait_for", "found")):
                with self.subTest(call, place=place):
                    source = f"{textwrap.dedent(START)}{step}import helper; helper.{call}(step); sys.exit(1)"
                    self.record_source(source, status=1)
                    fix = self.finding("leak", "error", f"held by {name}[]")["fixes"][0]
                    self.assertEqual(f"`{name}`" in fix, named, fix)
            (self.folder / place / "helper.py").unlink()

    def test_a_leak_that_is_gone_by_the_exit(self):
        self.run_job("def main():\n    kept = []\n    for _ in range(1000): kept.append(array(4))\nmain()")
        self.assertEqual(self.holders("exit"), {})
        first = self.report()["holders"][0]
        self.assertEqual((first["name"], first["scope"]), ("kept[]", "main"))
        # Walks grow rarer once they have taken a second, so how far they follow depends on the machine.
        self.assertGreater(first["bytes"], 64 * MIB)
        self.assertLess(self.query("SELECT count(*) FROM walks")[0][0], 30)

    def test_none_of_the_programs_code_runs(self):
        source = """
            def trap(*arguments):
                print("ran")
                raise SystemExit
            special = "getattribute getattr iter len bool hash eq repr getitem contains".split()
            traps = {f"__{name}__": trap for name in special}
            Meta = type("Meta", (type,), {**traps, "__instancecheck__": trap})
            def hostile(base):
                names = {name: property(trap) for name in ("__class__", "__dict__", "items", "data", "shape")}
                return Meta("Hostile", (base,), {**traps, **names})
            plain, listed, mapped = hostile(object)(), hostile(list)([array(2)]), hostile(dict)(key=array(3))
            object.__setattr__(plain, "inner", array(1))
            sys.setprofile(lambda frame, *_: "walk" in frame.f_code.co_filename and print("profiled"))
            before = sys.getswitchinterval(), gc.isenabled()
            fail()
            assert before == (sys.getswitchinterval(), gc.isenabled())
        """
        self.assertEqual(self.run_job(source).stdout, "")
        self.assertEqual(
            self.holders(),
            {"plain.inner": ("variable", 1), "listed[]": ("variable", 2), "mapped['key']": ("variable", 3)},
        )

    def test_failures_without_end_are_walked_less_and_less(self):
        self.run_job("kept = array()\nfor _ in range(1000): fail()")
        self.assertIn(self.query("SELECT count(*) FROM walks WHERE reason = 'failure'")[0][0], range(2, 100))

    def test_threads_that_fail_and_fork_while_others_walk(self):
        source = """
            import os, threading
            def work():
                start()
                for _ in range(30):
                    kept = {n: [n] for n in range(100)}
                    fail()
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads: thread.start()
            for _ in range(5):
                if not os.fork():
                    os._exit(not gc.isenabled())
                assert os.wait()[1] == 0
            for thread in threads: thread.join()
            print(gc.isenabled(), sys.getswitchinterval())
        """
        self.assertEqual(self.run_job(source).stdout, "True 0.005\n")


class SourceLines(HoldersCase):
    def lines(self):
        return [text for (text,) in self.query("SELECT text FROM sources ORDER BY file, line")]

    def test_blamed_lines_are_stored_without_strings_or_comments(self):
        source = r"""
            start()
            a = alloc(len("hunter2"))  # hunter2
            unblamed = 1
            b = '''hunter2
            hunter2 # ''', alloc(2), r'hunter2\' hunter2'
        """
        command = self.program(source)
        path = self.folder / "job.py"
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        self.record(*command)
        self.assertEqual(
            self.lines(), ["from standin import *; start()", 'a = alloc(len("..."))', "', alloc(2), r'...'"]
        )
        self.assertNotIn(b"hunter2", (self.folder / "trace.db").read_bytes())

    def test_a_notebooks_cell(self):
        source = r"""
            import linecache
            lines = ["token = 'hunter2'\n", "kept = cupy.ndarray(len('hunter2'))\n"]
            linecache.cache["/nowhere/ipykernel_1/42.py"] = (60, None, lines, "/nowhere/ipykernel_1/42.py")
            exec(compile("".join(lines), "/nowhere/ipykernel_1/42.py", "exec"))
        """
        self.run_job(source)
        self.assertEqual(
            self.query("SELECT line, text FROM sources WHERE file LIKE '/nowhere/%'"),
            [(2, "kept = cupy.ndarray(len('...'))")],
        )

    def test_a_file_that_has_changed_since_is_left_out(self):
        self.record_source("open(__file__, 'w').write('wrong = 1'); start(); alloc(1)")
        self.assertEqual((self.query("SELECT line FROM requests"), self.lines()), ([(1,)], []))


if __name__ == "__main__":
    main()
