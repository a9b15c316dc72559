"""Verdicts on jobs that go on after a failure, or whose steps overlap on several threads or coroutines."""

from recorded import StandinCase
from support import main

TILES = """
    import contextlib, cupy, threading
    from multiprocessing.pool import ThreadPool
    start(); kept = []
    def tile(mib):
        first = cupy.ndarray(mib * MIB)
        second = cupy.ndarray(3 * mib * MIB)
        return cupy.ndarray(2 * mib * MIB)
    def probe():
        with contextlib.suppress(MemoryError): cupy.ndarray(16260 * MIB)
    def catching(task, inputs):
        for each in inputs:
            with contextlib.suppress(MemoryError): task(each)
    def pooled(task, inputs):
        ThreadPool(1, initializer=start).map(task, inputs, 1)
"""
# Each request starts once the last has its image, and they all end together.
SERVER = """
    import cupy, threading
    from concurrent.futures import ThreadPoolExecutor
    start(); kept = []; loaded = threading.Semaphore(0); answered = threading.Event()
    def serve(request):
        start()
        try: image = cupy.ndarray(1500 * MIB)
        finally: loaded.release()
        {rest}
    def in_a_pool():
        with ThreadPoolExecutor(11) as pool:
            tasks = [(pool.submit(serve, request), loaded.acquire())[0] for request in range(11)]
            tasks[-1].exception(); answered.set()
        return tasks[-1]
"""


class AfterFailures(StandinCase):
    def verdict(self, source, status=1):
        self.record_source(TILES + source, status=status)
        return [finding for finding in self.findings() if finding[1] != "note"]

    def test_caught_probes_do_not_hide_a_later_leak(self):
        for runner, status in (("catching", 0), ("pooled", 1)):
            for probes in ([3], [12], [1, 3, 5, 7, 9, 11]):
                with self.subTest(runner, probes=probes):
                    source = f"""
    def task(number):
        if number in {probes}: probe()
        result = tile(100)
        if number > 30: kept.append(result)
    {runner}(task, range(150))"""
                    self.assertEqual(self.verdict(source, status), [("leak", "error")])

    def test_caught_probes_do_not_take_the_blame_of_a_large_task(self):
        source = """
    def task(number):
        if number in (12, 14, 16): probe()
        tile(3000 if number == 20 else 50)
    pooled(task, range(40))"""
        self.assertEqual(self.verdict(source), [("outlier-step", "error")])

    def test_steps_that_fail_at_different_lines_are_no_outer_loop(self):
        source = """
    def task(number):
        try: tile(50 if number < 20 else 3000 if number == 20 else 700)
        except MemoryError as error:
            kept[1:] = [error] if number in (24, 44) else []
            if not kept: kept.append(error)
            raise
    pooled(task, range(50))"""
        self.assertEqual(self.verdict(source), [("outlier-step", "error")])

    def test_a_small_leak_is_not_blamed_for_a_large_step_at_its_line(self):
        source = """
    for number in range(41):
        if number == 12: probe()
        mib = 9000 if number == 40 else 10
        kept.append(cupy.ndarray(mib * MIB))
        cupy.ndarray(mib * MIB)"""
        self.assertNotIn(("leak", "error"), self.verdict(source))


class AtOnce(StandinCase):
    def test_requests_that_are_under_way_are_no_leak(self):
        for rest in ("answered.wait()", "answered.wait(); cupy.ndarray(MIB)"):
            with self.subTest(rest):
                self.record_source(SERVER.format(rest=rest) + "    in_a_pool().result()", status=1)
                finding = self.finding("out-of-capacity", "error", "other threads do the same work", "14.6 GiB")
                self.assertIn("other threads had not finished", finding["evidence"][0])
                self.assertIn("fewer threads", finding["fixes"][0])
                self.assertNotIn("leak", dict(self.findings()))

    def test_nor_are_their_own_containers_and_objects(self):
        for name, held in {
            "tiles[]": "tiles = [image, cupy.ndarray(MIB)]",
            "batch['pixels']": "batch = {'pixels': image}",
            "upload.image": "upload = threading.Event(); upload.image = image",
        }.items():
            with self.subTest(name):
                rest = f"{held}; del image; loaded.release(); answered.wait()"
                source = SERVER.replace("finally: loaded.release()", "except MemoryError: loaded.release(); raise")
                self.record_source(source.format(rest=rest) + "    in_a_pool().result()", status=1)
                self.finding("out-of-capacity", "error", "other threads do the same work")
                self.assertNotIn("leak", dict(self.findings()))
                holder = self.report()["holders"][0]
                self.assertEqual((holder["name"], holder["kind"]), (name, "threads"))

    def test_a_list_that_their_own_objects_share_is_not_theirs(self):
        rest = "upload = threading.Event(); upload.seen = seen(); upload.seen.append(image); del image; answered.wait()"
        source = SERVER.format(rest=rest) + "    seen = functools.cache(list); in_a_pool().result()"
        self.record_source("\n    import functools" + source, status=1)
        holder = self.report()["holders"][0]
        self.assertEqual(holder["kind"], "variable")
        self.assertNotIn("other threads", self.report()["findings"][0]["summary"])

    def test_threads_that_do_other_work_are_not_blamed(self):
        source = """    for request in range(3):
        threading.Thread(target=serve, args=[request], daemon=True).start(); loaded.acquire()
    cupy.ndarray(12000 * MIB)"""
        self.record_source(SERVER.format(rest="answered.wait()") + source, status=1)
        self.assertNotIn("other threads", self.finding("out-of-capacity", "error")["summary"])

    def test_a_server_that_goes_on_is_told_of_them_too(self):
        self.record_source(SERVER.format(rest="answered.wait(); cupy.ndarray(MIB)") + "    in_a_pool()")
        finding = self.finding("caught-oom", "warning")
        self.assertIn("other threads had not finished", finding["evidence"][0])
        self.assertIn("fewer threads", finding["fixes"][0])

    def test_a_server_has_gone_on_only_if_a_later_request_completed(self):
        source = SERVER.format(rest="answered.wait()").replace("1500 * MIB", "(1500 if request < 11 else 90) * MIB")
        source += """    def begin(request):
        thread = threading.Thread(target=serve, args=[request]); thread.start(); loaded.acquire(); return thread
    burst = [begin(request) for request in range(11)]
    burst[-1].join(); answered.set(); [thread.join() for thread in burst]
"""
        self.record_source(source)
        self.finding("out-of-capacity", "error", "other threads do the same work")
        self.record_source(source + "    for request in range(11, 14): begin(request).join()")
        self.finding("caught-oom", "warning", "other threads did the same work")

    def test_that_shows_without_holders_where_they_go_on(self):
        rest = "cupy.ndarray(MIB); answered.wait(); cupy.ndarray(MIB)"
        command = self.program(SERVER.format(rest=rest) + "    in_a_pool().result()")
        self.gpumem("record", "--no-labels", "--", *command, status=1)
        self.assertEqual(self.findings()[0], ("out-of-capacity", "error"))

    def test_a_shared_list_leaks_however_many_threads_go_on(self):
        rest = "kept.append(image); del image; cupy.ndarray(100 * MIB); cupy.ndarray(50 * MIB)"
        rest += "; answered.wait(); cupy.ndarray(MIB)"
        self.record_source(SERVER.format(rest=rest) + "    in_a_pool().result()", status=1)
        self.finding("leak", "error", "kept[]")

    def test_one_large_request_on_a_thread_of_its_own(self):
        source = """
    def serve(mib): start(); tile(mib)
    for mib in [50] * 20 + [3000]:
        thread = threading.Thread(target=serve, args=[mib]); thread.start(); thread.join()"""
        self.record_source(TILES + source)
        self.finding("outlier-step", "error", "request 21 has an input about 60.0 times")

    def test_what_ended_requests_keep_is_a_leak(self):
        source = """    for request in range(12):
        thread = threading.Thread(target=serve, args=[request]); thread.start(); thread.join()"""
        self.record_source(
            SERVER.format(rest="cupy.ndarray(100 * MIB); cupy.ndarray(50 * MIB); kept.append(image)") + source
        )
        self.finding("leak", "error", "each of 12 requests", "kept[]")


class Coroutines(StandinCase):
    def run_all(self, body, at_once=400, status=1):
        source = f"""
    import asyncio
    async def handle(gate):
        async with gate:
            {body}
    async def main():
        gate = asyncio.Semaphore({at_once})
        await asyncio.gather(*(handle(gate) for _ in range(400)))
    asyncio.run(main())"""
        self.record_source(TILES + source, status=status)

    def test_what_they_keep_while_they_wait_is_no_leak(self):
        for made in ("tile(50)", "dict(x=tile(50), y=tile(5))"):
            with self.subTest(made):
                body = f"batch = {made}; await asyncio.sleep(0)"
                self.run_all(body)
                finding = self.finding("out-of-capacity", "error", "other coroutines keep their tensors")
                self.assertIn("asyncio.Semaphore", finding["fixes"][0])
                self.assertNotIn("leak", dict(self.findings()))
                self.run_all(body, at_once=1, status=0)
                self.assertEqual(self.findings(), [])

    def test_what_they_leave_or_collect_is_one(self):
        for body, name in (
            ("batch = tile(50); await asyncio.sleep(0); kept.append(batch)", "kept[]"),
            ("own = []\n            while True: own.append(tile(50)); await asyncio.sleep(0)", "own[]"),
        ):
            with self.subTest(name):
                self.run_all(body, at_once=4)
                self.finding("leak", "error", f"held by {name}")


if __name__ == "__main__":
    main()
