"""Faults on the stand-in GPU, where a kernel is told which status to leave behind."""

from recorded import StandinCase
from support import BUILD, main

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
        finding = self.finding("illegal-address", "error", "one of several")
        self.assertNotIn("kernel", finding["summary"])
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

    def test_the_only_kernel_of_the_programs_own_is_the_chief_suspect(self):
        self.fault("library.launch()")
        finding = self.finding("illegal-address", "error", "chief suspect is kernel bad at job.py:5")
        self.assertIn("kernels of well-tried libraries", " ".join(finding["evidence"]))
        self.fault("library.launch()", status=710)
        self.finding("device-assert", "error", "one of several")

    def test_a_misaligned_address_is_about_alignment(self):
        self.fault("pass", status=716)
        finding = self.finding("illegal-address", "error", "MISALIGNED_ADDRESS in kernel bad")
        self.assertEqual([fix.split()[0] for fix in finding["fixes"]], ["align"])
        self.assertNotIn("go back to the driver", " ".join(finding["evidence"]))

    def test_an_event_clears_the_work_before_it(self):
        marked = "library.launch(stream); call(cuda, 'cuEventRecord', 5, stream); late.launch(stream); "
        for event, count in ((5, 2), (6, 3)):
            self.fault(marked + f"call(cuda, 'cuEventSynchronize', {event})")
            evidence = self.finding("illegal-address", "error", "one of several")["evidence"]
            self.assertEqual(sum(line.startswith(" ") for line in evidence), count)

    def test_forgotten_work_is_owned_up_to(self):
        self.fault("[library.launch() for _ in range(200)]")
        self.assertIn(
            "73 older launches", " ".join(self.finding("illegal-address", "error", "one of several")["evidence"])
        )

    def test_captured_work_is_no_suspect(self):
        self.fault('call(cuda, "cuStreamBeginCapture_v2", stream, 0); late.launch(stream)')
        self.finding("illegal-address", "error", "in kernel bad")

    def test_code_with_no_names_goes_by_the_kernel(self):
        self.record(BUILD / "tests" / "generated_code")
        finding = self.finding("illegal-address", "error")
        self.assertEqual(finding["summary"], "CUDA_ERROR_ILLEGAL_ADDRESS in kernel broadcast")
        self.assertIn("frames have no names", finding["evidence"][-1])

    def test_an_assert_is_no_memory_fault(self):
        self.fault("pass", status=710)
        self.assertEqual(self.findings(), [("device-assert", "error")])


class Accesses(StandinCase):
    def access(self, source):
        start = "torch = Torch(); torch.init(); use = Kernel(b'use'); x = torch.empty(10 * MIB)\n"
        self.gpumem("record", "--access", "--", *self.program(start + source))
        return self.findings()

    def outcomes(self, *strategies):
        """The same on both devices."""
        both = [
            [self.replay(f"--strategy={s}", device=device, status=None)["outcome"] for s in strategies]
            for device in ("sim", "cuda")
        ]
        self.assertEqual(both[0], both[1])
        return both[0]

    def test_memory_in_the_cache_is_stale_but_faults_only_under_guard(self):
        self.access("torch.free(x, False)\nuse.launch(words=[x + 64])")
        self.finding(
            "stale-pointer",
            "warning",
            "parameter 1 of kernel use at job.py:3",
            "pool memory",
            "allocated at job.py:1 and freed at job.py:2",
        )
        self.assertEqual(
            self.outcomes("caching", "expandable", "guard", "direct"),
            ["ok", "ok", "illegal-address", "illegal-address"],
        )
        replay = self.replay()
        self.assertEqual((replay["silent_accesses"], replay["faults_under"]), (1, ["direct", "guard"]))
        failure = self.replay("--strategy=guard", device="cuda", status=1)["failure"]
        self.assertEqual((failure["status"], failure["kernel"], failure["freed"]["line"]), (700, "use", 2))

    def test_returned_memory_explains_a_fault_even_from_a_large_struct(self):
        source = "torch.free(x, False); torch.empty_cache()\nuse.fault = {}; use.launch(words=[x] + [0] * {})"
        source += "\ncuda.cuStreamSynchronize(0)"
        self.assertEqual(
            self.access(source.format(700, 99)), [("illegal-address", "error"), ("stale-pointer", "error")]
        )
        self.assertEqual(self.access(source.format(0, 99)), [])
        later = "\nKernel(b'bad', fault=700).launch(); cuda.cuStreamSynchronize(0)"
        self.assertEqual(self.access(source.format(0, 99) + later), [("illegal-address", "error")])
        self.assertEqual(self.access(source.format(0, 3)), [("stale-pointer", "warning")])
        self.assertEqual(self.outcomes("caching", "expandable", "async"), ["illegal-address"] * 3)

    def test_a_copy_past_the_end(self):
        self.access("call(cuda, 'cuMemcpyDtoD_v2', x + 9 * MIB, torch.empty(20 * MIB), 2 * MIB)")
        self.finding("stale-pointer", "warning", "cuMemcpyDtoD at job.py:2", "runs 1 MiB past its end")
        self.assertEqual(self.outcomes("guard"), ["illegal-address"])

    def test_another_stream_must_wait(self):
        source = "a, b = make('cuStreamCreate', 0), make('cuStreamCreate', 0)\n"
        source += "y = make('cuMemAllocAsync', MIB, a)\n{}\nuse.launch(b, [y])"
        self.access(source.format("pass"))
        self.finding("stale-pointer", "warning", "async memory", "before that allocation is ordered")
        for order in ("call(cuda, 'cuStreamWaitEvent', b, 1, 0)", "call(cuda, 'cuStreamSynchronize', a)"):
            self.assertEqual(self.access(source.format(order)), [])

    def test_a_block_that_is_reused_under_another_streams_work(self):
        source = "side = make('cuStreamCreate', {flags}); use.launch(side, [x]); {order}\n"
        source += "torch.free(x, False); y = torch.reuse(x, MIB)\nuse.launch(0, [y])"
        signal = "call(cuda, 'cuEventRecord', 7, {}); "
        races = (
            "pass",
            "call(cuda, 'cuStreamSynchronize', 0)",
            signal.format(0) + "call(cuda, 'cuEventSynchronize', 7)",
        )
        for order in races:
            self.access(source.format(flags=1, order=order))
            finding = self.finding("stale-pointer", "warning", "freed and reused", "on another stream")
            self.assertIn("record_stream", finding["fixes"][0])
        for order in (
            "call(cuda, 'cuStreamSynchronize', side)",
            signal.format("side") + "call(cuda, 'cuEventSynchronize', 7)",
            signal.format("side") + "call(cuda, 'cuStreamWaitEvent', 0, 7, 0)",
        ):
            self.assertEqual(self.access(source.format(flags=1, order=order)), [])
        self.assertEqual(self.access(source.format(flags=0, order="pass")), [], "a blocking stream")
        rounded = "big = torch.empty(9 * 2**30); torch.free(big, False); x = torch.reuse((big >> 32) + 1 << 32, MIB)\n"
        rounded += source.format(flags=1, order="pass").replace(
            "use.launch(0", "Kernel(b'_ZN2at6native4fillEv').launch(0"
        )
        self.assertEqual(self.access(rounded), [("stale-pointer", "warning")], "an address that looks like a number")

    def test_a_frameworks_functor_is_no_pointer_but_its_array_is(self):
        source = "torch.free(x, False); Kernel(b'_ZN2at6native4fillEv').launch(words={})"
        self.assertEqual(self.access(source.format("[x + 0x38e4]")), [])
        self.assertEqual(self.access(source.format("[x + 0x3900] * 2")), [("stale-pointer", "warning")])

    def test_a_float_beside_half_an_old_pointer(self):
        for number in (0x3F8E38E4, 0x40000000):
            source = f"y = torch.empty(9 * 2**30); torch.free(y, False); word = (y >> 32) + 1 << 32 | {number}"
            self.assertEqual(self.access(source + "\nKernel(b'_ZN2at6native4fillEv').launch(words=[word, x])"), [])

    def test_what_only_looks_stale(self):
        for words in ("[x]", "[x + 10 * MIB]", "[x, 7, y + 24]"):
            self.assertEqual(self.access(f"y = torch.empty(MIB); torch.free(y, False)\nuse.launch(words={words})"), [])
            self.assertEqual(self.outcomes("guard"), ["ok"])


if __name__ == "__main__":
    main()
