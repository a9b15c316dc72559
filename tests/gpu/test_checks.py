import json
import re
from concurrent.futures import ThreadPoolExecutor

from gpu import HERE, GpuCase, needs, needs_toolkit
from support import MIB, ROOT, line_of, main

JOB = (HERE / "two_ranks.py").read_text()
MARK = "    # A change goes here.\n"
CHANGE = '    kept = torch.empty(64 * 2**20, dtype=torch.uint8, device="cuda")\n'


class Checks(GpuCase):
    def record_torchrun(self, name, source):
        """Each run is in a checkout of its own."""
        script = self.folder / name / "job.py"
        script.parent.mkdir()
        script.write_text(source)
        launch = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", script, script.parent]
        self.gpumem("record", "-o", f"{name}.db", "--", *self.python(*launch), env={"OMP_NUM_THREADS": "1"})
        return [json.loads((script.parent / f"{rank}.json").read_text()) for rank in (0, 1)]

    @needs("torch")
    def test_a_torchrun_job_is_recorded_whole_and_only_its_change_fails(self):
        runs = {"baseline": JOB, "changed": JOB.replace(MARK, MARK + CHANGE), **{f"same{n}": JOB for n in range(5)}}
        with ThreadPoolExecutor(len(runs)) as pool:
            stats, *_ = pool.map(self.record_torchrun, runs, runs.values())

        report = self.report("baseline.db")
        self.assertTrue(report["complete"])
        self.assertEqual(
            [(r["rank"], r["requests"], r["peak_requested_bytes"], r["peak_reserved_bytes"]) for r in report["ranks"]],
            [
                (rank, s["allocation.all.allocated"], s["requested_bytes.all.peak"], s["reserved_bytes.all.peak"])
                for rank, s in enumerate(stats)
            ],
        )
        (uuid,) = {rank["gpu_uuid"] for rank in report["ranks"]}
        self.assertRegex(uuid, "^GPU-")

        self.gpumem("report", "baseline.db", "--format=json", "-o", "baseline.json")
        print({name: [r["peak_process_bytes"] for r in self.report(f"{name}.db")["ranks"]] for name in runs})
        for n in range(5):
            self.gpumem("report", f"same{n}.db", "--baseline=baseline.json")
        line = line_of(self.folder / "changed" / "job.py", "kept =")
        text = self.gpumem("report", "changed.db", "--baseline=baseline.json", status=1).stdout
        self.assertEqual(
            re.findall(r"^ +\+(.*?) +line +(\S+)", text, re.M), [("64 MiB", f"changed/job.py:{line}")], text
        )

    @needs_toolkit
    def test_diff_names_the_switch_to_managed_memory(self):
        sample = ROOT / "samples" / "upgrade.cu"
        program = self.build_cuda(sample)
        self.gpumem("record", "-o", "old.db", "--", program)
        self.gpumem("record", "-o", "new.db", "--", program, "--upgraded")
        diff = json.loads(self.gpumem("diff", "old.db", "new.db", "--format=json").stdout)
        place = f"upgrade.cu:{line_of(sample, 'cudaMallocManaged')}"
        self.assertRegex(diff["warnings"][0], f"switched from plain to managed memory: 16 MiB, most from .*{place}")
        self.assertEqual(
            [(k["name"], k["growth"]) for k in diff["kinds"]], [("managed", 16 * MIB), ("plain", -16 * MIB)]
        )


if __name__ == "__main__":
    main()
