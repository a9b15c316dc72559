import socket

from recorded import StandinCase
from support import GPUMEM, MIB, main


def srun(rank, ranks, hosts=1):
    return {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": str(ranks), "SLURM_STEP_NUM_NODES": str(hosts)}


class Launchers(StandinCase):
    def test_names(self):
        host = socket.gethostname()
        mpirun = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "4", "SLURM_PROCID": "7"}
        for pattern, env, name in [
            (None, {}, "trace.db"),
            (None, srun(0, 1), "trace.db"),
            (None, {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, "trace.db"),
            (None, srun(0, 2), "trace.0.db"),
            (None, mpirun, "trace.0.db"),
            (None, {"PMIX_RANK": "3"}, "trace.3.db"),
            ("t", srun(1, 2), "t.1"),
            ("t-%r.db", srun(1, 2), "t-1.db"),
            ("t-%r-%j-%%.db", {}, "t-0-local-0-%.db"),
            ("t.%j.db", {"SLURM_JOB_ID": "81", "SLURM_RESTART_COUNT": "2", **srun(1, 2)}, "t.81-2.1.db"),
            ("t.%h.db", srun(1, 2, hosts=2), f"t.{host}.db"),
            ("t.%h", srun(1, 4, hosts=2), f"t.{host}.1"),
        ]:
            with self.subTest(name):
                self.gpumem("record", *(["-o", pattern] if pattern else []), "true", env=env)
                self.assertEqual([path.name for path in self.folder.glob("t*")], [name])
                (self.folder / name).unlink()

    def test_the_pid_and_unknown_fields(self):
        pid = self.gpumem("record", "-o", "%p.db", "sh", "-c", "echo $PPID").stdout.strip()
        self.assertTrue((self.folder / f"{pid}.db").exists())
        self.assert_refused("record", "-o", "%x.db", "echo", "ran", says="no field '%x'")
        self.assert_refused("record", "-o", "trace%", "echo", "ran", says="no field '%'")

    def test_workers_inside_a_task_share_its_trace_and_keep_their_ranks(self):
        worker = " ".join(f"'{word}'" for word in self.program("start(); alloc(int(os.environ['RANK']) * MIB)"))
        self.record("sh", "-c", f"RANK=2 {worker} & RANK=3 {worker}; wait", env=srun(1, 2, hosts=2))
        self.assertCountEqual(
            self.query("SELECT rank, size FROM requests", trace="trace.1.db"), [(2, 2 * MIB), (3, 3 * MIB)]
        )

    def test_outside_a_launcher_it_prints_the_nesting_and_runs_on(self):
        for name, nesting in [
            ("docker", "docker run OPTIONS IMAGE gpumem record -- COMMAND"),
            ("srun", "srun OPTIONS gpumem record -- COMMAND"),
            ("mpirun.openmpi", "mpirun.openmpi OPTIONS gpumem record -- COMMAND"),
            ("sbatch", "script: srun gpumem record -o trace.%j.db -- COMMAND"),
            ("srun.py", None),
        ]:
            fake = self.folder / name
            fake.write_text("#!/bin/sh\necho ran\n")
            fake.chmod(0o700)
            done = self.record("env", "A=1", fake)
            self.assertEqual(done.stdout, "ran\n")
            self.assertIn(nesting, done.stderr) if nesting else self.assertNotIn("warning", done.stderr)

    def test_a_profiler_outside_or_inside(self):
        tool = {"CUDA_INJECTION64_PATH": "/opt/nsight/libToolsInjection64.so"}
        done = self.record_source("start(); alloc(MIB)", env=tool)
        self.assertIn("libToolsInjection64.so will not see this command", done.stderr)
        self.assertEqual(self.report()["requests"], 1)
        done = self.record("env", "=".join(*tool.items()), *self.program("start(); alloc(MIB)"))
        self.assertIn("libToolsInjection64.so took gpumem's place", done.stderr)
        self.assertFalse(self.report()["complete"])

    def test_a_recording_inside_another_takes_its_own_command(self):
        done = self.record(GPUMEM, "record", "-o", "inner.db", *self.program("start(); handle('cublasCreate_v2')"))
        self.assertNotIn("warning", done.stderr)
        handles = "SELECT count(*) FROM handles WHERE kind = 'library-handle'"
        self.assertEqual([self.query(handles, trace=name) for name in ("trace.db", "inner.db")], [[(0,)], [(1,)]])


if __name__ == "__main__":
    main()
