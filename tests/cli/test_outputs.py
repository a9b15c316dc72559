"""What every format of `report` and `diff` must say, and must not let a trace do."""

import html.parser
import json
import re
import shutil
import subprocess
import time
import unittest

from recorded import StandinCase
from support import GPUMEM, MIB, ROOT, main

try:
    import junitparser
except ImportError:
    junitparser = None

FORMATS = ("text", "json", "markdown", "junit", "html")
MARKUP = (
    "<script>alert(1)</script> ]]> &amp; \"'`x` | *a* _b_ ~~c~~ [l](http://h/) ![i](x) www.h.org me@h.org @team #12"
    " $x$ \\| =SUM(A1)"
)
# An escape code, a line end, broken UTF-8, a reversal of direction, a C1 control, and a character that XML forbids.
UNPRINTABLE = b"\x1b[2J\n\xff\xc3 " + "\u202e\x9b\uffff".encode()
FAULTS = """
start()
for _ in range(20): alloc(2 * MIB)
kernel = Kernel(b"kernel", stack=4000, fault=700); kernel.launch()
call(cuda, "cuStreamSynchronize", 0)
"""


class OutputCase(StandinCase):
    def output(self, form, *arguments, status=0):
        return self.gpumem("report", f"--format={form}", *arguments, status=status).stdout

    def assert_every_format_says(self, text):
        for form in FORMATS:
            self.assertIn(text, self.output(form), form)

    def add_ranges(self, *ranges):
        """Each is a name, and the numbers of the first and last allocation or failure inside it, outermost first."""
        for scaled in (
            "allocations SET freed_after = freed_after * 100, completed_after = completed_after * 100",
            "allocations SET event = -event * 100",
            "allocations SET event = -event",
            "events SET event = -event * 100",
            "events SET event = -event",
            "pools SET peak_event = peak_event * 100",
            "run SET last_event = last_event * 100 + 99",
        ):
            self.query(f"UPDATE {scaled}")
        marks = self.query("SELECT event, site FROM requests UNION SELECT event, site FROM failures ORDER BY 1")
        for depth, (name, first, last) in enumerate(ranges):
            for kind, (event, site), offset in (("begin", marks[first], depth - 40), ("end", marks[last], 40 - depth)):
                self.query(
                    "INSERT INTO events (event, type, site, time_us, address, text)"
                    " VALUES (?, ?, ?, 0, ?, CAST(? AS TEXT))",
                    *(event + offset, f"phase-{kind}", site, depth + 1, name),
                )


class Rendered(html.parser.HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = set(), ""
        extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough"]
        self.feed(
            subprocess.run(
                ["cmark-gfm", "--unsafe", *extensions], input=markdown, capture_output=True, text=True, check=True
            ).stdout
        )

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data.replace("\u2060", "")


class HostileNames(OutputCase):
    checks = ("--max-peak=1", "--baseline=old.db", "--fail-on=stream-cache")

    def setUp(self):
        super().setUp()
        self.gpumem("record", "-o", "old.db", "--", *self.program("start(); alloc(MIB)"))
        self.record_source(FAULTS)
        self.add_ranges(("phase", 0, -1))
        self.query("INSERT INTO notes VALUES (NULL, 1, 0, '')")
        for change in (
            "frames SET file = ?1, function = ?1",
            "events SET text = ?1 WHERE type IN ('work', 'check', 'phase-begin') AND text IS NOT NULL",
            "run SET command = ?1",
            "processes SET host = ?1",
            "gpus SET name = ?1, uuid = ?1",
            "pools SET settings = ?1",
            "facts SET name = ?1, value = ?1",
            "notes SET text = ?1",
        ):
            self.query("UPDATE " + change.replace("?1", "CAST(?1 AS TEXT)"), MARKUP.encode() + UNPRINTABLE)
        self.traces = ["trace.db", "1. <b>\x1b.db"]
        shutil.copyfile(self.folder / "trace.db", self.folder / self.traces[1])

    def outputs(self, form):
        yield self.output(form, *self.traces, *self.checks, status=1)
        yield self.gpumem("diff", "old.db", self.traces[1], f"--format={form}").stdout

    def test_a_terminal_and_json_get_only_printable_text(self):
        for text in self.outputs("text"):
            self.assertIn(MARKUP, text)
            self.assertTrue(text.replace("\n", "").isprintable())
        for text in self.outputs("json"):
            self.assertIn(json.dumps(MARKUP)[1:-1], json.dumps(json.loads(text)))
            self.assertNotIn("\\u001b", text)

    def test_json_stays_valid_where_a_name_is_cut_short(self):
        self.query("UPDATE frames SET function = ?", "x" + "é" * 200)
        (check,) = json.loads(self.output("json", "--max-peak=1", status=1))["checks"]
        self.assertIn("xéé", check["causes"][0]["text"])

    @unittest.skipUnless(shutil.which("cmark-gfm"), "needs cmark-gfm")
    def test_markdown_shows_them_as_they_are(self):
        ours = {"h3", "h4", "p", "strong", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
        for markdown in self.outputs("markdown"):
            page = Rendered(markdown)
            self.assertLessEqual(page.tags, ours)
            self.assertIn("td", page.tags)
            self.assertIn(MARKUP, page.text)
            self.assertNotRegex(markdown, r"<|@team|#12")

    @unittest.skipUnless(junitparser, "needs junitparser")
    def test_a_junit_parser_reads_them(self):
        def results(*arguments, status):
            self.gpumem("report", "--format=junit", "-o", "out.xml", *arguments, status=status)
            (suite,) = junitparser.JUnitXml.fromfile(str(self.folder / "out.xml"))
            cases = {case.name: case.result for case in suite}
            kinds = [type(result) for found in cases.values() for result in found]
            self.assertEqual(
                (suite.tests, suite.failures, suite.errors),
                (len(cases), kinds.count(junitparser.Failure), kinds.count(junitparser.Error)),
            )
            return cases

        cases = results(*self.traces, *self.checks, "--baseline=missing", status=2)
        self.assertEqual(
            {name: [type(result) for result in found] for name, found in cases.items()},
            {"max-peak": [junitparser.Failure], "baseline": [junitparser.Error], "fail-on=stream-cache": []},
        )
        self.assertIn(MARKUP, cases["max-peak"][0].text)
        self.assertIn(MARKUP, results(status=0)["errors"][0].message)
        self.assertEqual(results("old.db", status=0), {"errors": []})


class LongJobs(OutputCase):
    def test_a_trace_that_is_still_being_recorded(self):
        command = [GPUMEM, "record", "--", *self.program("start(); alloc(8 * MIB); input()")]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as job:
            while "job.py:1" not in self.gpumem("report", status=None).stdout and job.poll() is None:
                time.sleep(0.1)
            self.assert_every_format_says("still being recorded")
            report = self.report()
            self.assertEqual(
                (report["finished"], report["complete"], report["peak_requested_bytes"]), (False, False, 8 * MIB)
            )
            self.assertIn("still being recorded", self.gpumem("report", "--max-peak=1T", status=2).stderr)
            job.communicate(b"\n")
        self.gpumem("report", "--max-peak=1T")

    def test_lost_events_and_opaque_pools_are_in_every_format(self):
        self.record_source("start(); t = Torch(); t.init(); t.empty(MIB)")
        self.query("UPDATE processes SET lost_events = 1234")
        self.query("UPDATE pools SET name = 'jax', opaque = 1, peak_reserved_bytes = 1 << 30 WHERE name = 'pytorch'")
        self.assert_every_format_says("lost 1,234 events")
        self.assert_every_format_says("gpumem record --jax-requests")
        self.query("UPDATE processes SET lost_events = 0")
        self.assertIn("JAX's pool is sized in advance", self.output("text", "--max-peak=1T"))

    def test_gaps_and_notes_are_in_every_format_and_in_a_diff(self):
        self.record_source("start(); alloc(MIB)")
        self.query("INSERT INTO notes VALUES (NULL, 1, 1, 'a profiler took over'), (NULL, 1, 0, 'history was trimmed')")
        self.assert_every_format_says("a profiler took over")
        self.assert_every_format_says("history was trimmed")
        self.gpumem("report", "--format=json", "-o", "old.json")
        for form in ("text", "markdown", "json"):
            diff = self.gpumem("diff", "old.json", "trace.db", f"--format={form}").stdout
            for run in ("old", "new"):
                self.assertIn(f"the {run} run's trace is incomplete", diff)
                self.assertIn(f"in the {run} run, history was trimmed", diff)

    def test_two_pools_on_one_gpu_count_together(self):
        self.record_source(
            """
            import cupy
            start(); t = Torch(); t.init(); t.empty(20 * MIB); cupy.empty(30 * MIB)
            """
        )
        self.assertEqual(self.report()["peak_requested_bytes"], 50 * MIB)
        self.assertRegex(self.output("text"), r"(?s)CuPy's pool on GPU 0.*PyTorch's pool on GPU 0")

    def test_phases(self):
        self.record_source(
            """
            start(); alloc(2 * MIB)
            for step in range(6):
                forward = alloc(4 * MIB); backward = alloc((16 if step == 3 else 8) * MIB)
                free(backward); free(forward)
            alloc(2**40)
            """
        )
        steps = [((f"step {n}", 1 + 2 * n, 2 + 2 * n), ("backward", 2 + 2 * n, 2 + 2 * n)) for n in range(6)]
        self.add_ranges(("load", 0, 0), ("train", 1, 12), *(r for step in steps for r in step), ("save", 13, 13))
        report = self.report()
        (rank,) = report["ranks"]
        self.assertEqual((rank["peak_phase"], report["findings"][0]["phase"]), ("train > step 3 > backward", "save"))
        self.assertEqual(
            [(phase["phase"], phase["count"], phase["peak_requested_bytes"] // MIB) for phase in rank["phases"]],
            [("backward", 6, 22), ("step #", 6, 22), ("train", 1, 22), ("load", 1, 2), ("save", 1, 2)],
        )
        for form in ("text", "markdown"):
            self.assertRegex(self.output(form), r"(?s)In the phase save.*came in train.*22 MiB[ |]+6[ |]+backward")


def keys_of(value):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item)}
    if not isinstance(value, dict):
        return set()
    # The keys of these are names from the trace.
    named = {
        key: list(value[key].values()) if key == "driver_memory" else []
        for key in ("driver_memory", "facts")
        if isinstance(value.get(key), dict)
    }
    return set(value) | keys_of(list({**value, **named}.values()))


class Manual(OutputCase):
    def test_the_man_pages_list_every_json_key(self):
        self.gpumem("record", "-o", "old.db", "--", *self.program("start(); alloc(MIB)"))
        self.record_source("start(); t = Torch(); t.init(); t.empty(MIB); handle('cublasCreate_v2')" + FAULTS)
        self.add_ranges(("phase", 0, -1))
        diff = keys_of(json.loads(self.gpumem("diff", "old.db", "trace.db", "--format=json").stdout))
        report = keys_of(
            json.loads(self.output("json", "--verbose", "trace.db", "trace.db", "old.db", "--max-peak=1", status=1))
        )
        pages = {
            verb: set(re.findall(r"\*(\w[\w-]*)\*", (ROOT / "man" / f"gpumem-{verb}.1.scd").read_text()))
            for verb in ("report", "diff")
        }
        self.assertEqual(diff - pages["diff"], set())
        self.assertEqual(report - pages["report"] - diff, set())
        self.assertLessEqual({"same_as", "certain", "peak_count", "old_name"}, report)


if __name__ == "__main__":
    main()
