"""Which line is blamed, and the library frame that explains it."""

import sqlite3

from histories import SnapshotCase, frames, fresh
from recorded import StandinCase
from support import BUILD, MIB, main


def native(function, file="??", line=0):
    return {"filename": file, "line": line, "name": function}


class Blame(SnapshotCase):
    def locations(self):
        return [line["location"] for line in self.report()["pools"][0]["peak_lines"]]

    def test_the_bottom_of_a_thread_is_never_blamed(self):
        thread = [
            native("torch::autograd::Engine::thread_main"),
            native("execute_native_thread_routine", "/build/libstdc++-v3/src/c++11/thread.cc", 104),
            native("start_thread", "./nptl/pthread_create.c", 442),
        ]
        self.import_history(fresh(0, 20, frames=thread))
        self.assertEqual(self.locations(), ["backward pass"])
        # As the first release stored it.
        with sqlite3.connect(self.folder / "trace.db") as trace:
            trace.execute("UPDATE sites SET line = (SELECT id FROM frames WHERE line = 104) WHERE native_stack")
        trace.close()
        self.assertEqual(self.locations(), ["backward pass"])

    def test_the_static_runtime_is_not_the_users_code(self):
        self.import_history(fresh(0, 20, frames=[native("cudaStreamCreate"), native("main", "/solver.cu", 14)]))
        self.assertEqual(self.locations(), ["/solver.cu:14"])


class Installed(StandinCase):
    def test_a_package_is_known_by_its_metadata(self):
        vendor = self.folder / "vendor"
        (vendor / "boost-1.2.dist-info").mkdir(parents=True)
        (vendor / "boost-1.2.dist-info" / "RECORD").write_text("boost/run.py,sha256=x,9\r\n")
        self.record_source(f"""
            pass
            for file, name in ("boost/run.py", "listed"), ("mine.py", "beside"):
                exec(compile(f"def {{name}}(size): start(); alloc(size)", f"{vendor}/{{file}}", "exec"))
            listed(4 * MIB)
            beside(2 * MIB)
        """)
        lines = self.report()["pools"][0]["peak_lines"]
        self.assertEqual([line["location"] for line in lines], ["job.py:4", "vendor/mine.py:1"])
        self.assertIn(("boost", "1.2"), self.query("SELECT name, value FROM facts"))


if __name__ == "__main__":
    main()
