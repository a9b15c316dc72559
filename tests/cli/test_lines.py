"""Which line is blamed, and the library frame that explains it."""

import json
import sqlite3

from histories import SnapshotCase, frames, fresh, oom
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


LINEAR = ("/env/site-packages/torch/nn/modules/linear.py", 134)
ADAM = ("/env/site-packages/torch/optim/adam.py", 182)
LAYER = ("/env/site-packages/models/llama.py", 175)
LOSS = ("/env/site-packages/models/loss.py", 40)
TRAINER = ("/env/site-packages/models/trainer.py", 9)
TRAIN = ("/job.py", 35)


class Frames(SnapshotCase):
    def train(self, loss_mib=40):
        self.import_history(
            fresh(0, 30, frames=frames(LINEAR, LAYER, TRAINER, TRAIN))
            + fresh(100, 30, frames=frames(LAYER, TRAINER, TRAIN))
            + fresh(200, loss_mib, frames=frames(LOSS, TRAINER, TRAIN))
            + fresh(300, 24, frames=frames(ADAM, ("/job.py", 40)))
            + fresh(400, 22, frames=frames(LINEAR, ("/job.py", 50), TRAINER, TRAIN))
        )

    def test_a_line_comes_with_the_frame_that_holds_most_of_it(self):
        self.train()
        lines = self.report()["pools"][0]["peak_lines"]
        self.assertEqual([line["location"] for line in lines], ["/job.py:35", "/job.py:40", "/job.py:50"])
        self.assertEqual(
            [line["frame"] and (line["frame"]["location"], line["frame"]["bytes"]) for line in lines],
            [("models/llama.py:175", 60 * MIB), ("torch/optim/adam.py:182", 24 * MIB), None],
        )
        self.assertIn("/job.py:35  in f  (60 MiB in models/llama.py:175)", self.gpumem("report").stdout)
        self.assertRegex(self.gpumem("report", "--format=markdown").stdout, r"60 MiB in models/llama.py:175")

    def test_by_frame(self):
        self.train()
        table = self.gpumem("report", "--by=frame").stdout.partition("Frames at the peak")[2]
        self.assertEqual(
            [" ".join(row.split()) for row in table.strip().splitlines()[1:]],
            [
                "60 MiB models/llama.py:175 in f, under /job.py:35",
                "40 MiB models/loss.py:40 in f, under /job.py:35",
                "24 MiB torch/optim/adam.py:182 in f, under /job.py:40",
                "22 MiB /job.py:50 in f",
            ],
        )
        self.assertIn("frame", self.gpumem("report", "--by=owner", status=2).stderr)

    def test_a_diff_names_the_frame_that_grew_and_not_the_largest(self):
        self.train()
        self.gpumem("report", "--format=json", "-o", "old.json")
        self.train(loss_mib=50)
        self.assertRegex(
            self.gpumem("diff", "old.json", "trace.db").stdout, r"\+10 MiB .* /job.py:35 in f \(in models/loss.py:40\)"
        )
        by_frame = self.gpumem("diff", "old.json", "trace.db", "--by=frame").stdout
        self.assertRegex(by_frame, r"\+10 MiB +40 MiB +50 MiB +models/loss.py:40")
        self.assertNotIn("By line", by_frame)

    def test_a_baseline_of_the_first_release_has_no_frames(self):
        self.train()
        old = self.report()
        del old["ranks"][0]["frames"]
        (self.folder / "old.json").write_text(json.dumps(old))
        self.assertIn("Nothing changed", self.gpumem("diff", "old.json", "trace.db").stdout)
        self.assertIn("saved without them", self.gpumem("diff", "old.json", "trace.db", "--by=frame").stdout)

    def test_a_finding_has_its_frame_beside_its_location(self):
        self.import_history(oom(500, 10, frames=frames(LINEAR, LOSS, TRAINER, TRAIN)))
        finding = self.report()["findings"][0]
        self.assertEqual((finding["location"], finding["frame"]["location"]), ("/job.py:35", "models/loss.py:40"))


class Native(StandinCase):
    def test_code_with_no_lines_is_asked_for_them(self):
        self.record(BUILD / "tests" / "deep_stack")
        self.assertEqual(self.report()["notes"], [])
        self.run_program("strip", "--strip-debug", "-o", "solver", BUILD / "tests" / "deep_stack")
        self.record("./solver")
        self.assertIn("solver has no source lines; build it with -g", self.gpumem("report").stdout)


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
        self.assertEqual(lines[0]["frame"]["location"], "boost/run.py:1")
        self.assertIn(("boost", "1.2"), self.query("SELECT name, value FROM facts"))
        self.gpumem("export", "--format=trace", "--anonymize", "-o", "shared.db")
        self.assertNotIn(b"vendor", (self.folder / "shared.db").read_bytes())


if __name__ == "__main__":
    main()
