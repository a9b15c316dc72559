"""Faults on the stand-in GPU, where a kernel is told which status to leave behind."""

from recorded import StandinCase
from support import main

JOB = """
    start(); stream = make("cuStreamCreate", 0); wait = lambda stream=0: call(cuda, "cuStreamSynchronize", stream)
    early, bad, library = Kernel(b"early"), Kernel(b"_Z3badPf", fault={status}), Kernel(b"_ZN2at6native4fillEv")
    late = Kernel(b"late"); free(make("cuMemAllocAsync", 8 * MIB, 0)); make("cuMemAllocManaged", MIB, 1)
    early.launch(stream); wait(stream)
    bad.launch()
    {more}
    wait()
    alloc(MIB); alloc(MIB)
"""


class Faults(StandinCase):
    def fault(self, more, *options, status=700):
        self.gpumem("record", *options, "--", *self.program(JOB.format(more=more, status=status)))

    def test_the_call_that_reports_it_is_cleared(self):
        self.fault("pass")
        self.assertEqual(self.findings(), [("illegal-address", "error")])
        evidence = " ".join(self.finding("illegal-address", "error", "in kernel bad at job.py:5")["evidence"])
        for says in (
            "cuStreamSynchronize at job.py:1 only reported it",
            "cuMemAlloc at job.py:8 is not at fault",
            "8 MiB, by cuMemFree at job.py:3",
            "1 MiB of managed",
        ):
            self.assertIn(says, evidence)
        self.assertIn("cannot reproduce", self.gpumem("replay", "--device=sim").stdout)

    def test_suspects_are_ranked_and_sync_leaves_one(self):
        more = "late.launch(stream); [library.launch() for _ in range(100)]"
        self.fault(more)
        finding = self.finding("illegal-address", "error", "chief suspect is kernel late")
        self.assertEqual(
            [line.strip() for line in finding["evidence"] if line.startswith(" ")],
            [
                "kernel late at job.py:6 (1×)",
                "kernel bad at job.py:5 (1×)",
                "kernel at::native::fill at job.py:6 (100×)",
            ],
        )
        self.assertIn("gpumem record --sync -- ", finding["fixes"][0])
        self.fault(more, "--sync")
        self.finding("illegal-address", "error", "in kernel bad at job.py:5")

    def test_forgotten_work_is_owned_up_to(self):
        self.fault("[library.launch() for _ in range(200)]")
        self.assertIn("73 older launches", " ".join(self.finding("illegal-address", "error", "suspect")["evidence"]))

    def test_captured_work_is_no_suspect(self):
        self.fault('call(cuda, "cuStreamBeginCapture_v2", stream, 0); late.launch(stream)')
        self.finding("illegal-address", "error", "in kernel bad")

    def test_an_assert_is_no_memory_fault(self):
        self.fault("pass", status=710)
        self.assertEqual(self.findings(), [("device-assert", "error")])


if __name__ == "__main__":
    main()
