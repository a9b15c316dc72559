import csv
import gzip
import io
import os
import re

from support import Case, main

HEADER = "Thread,Time,Action,Pointer,Size,Stream\n"
ROWS = """\
2342727,15:47:02.841961,allocate,0x7f0012400000,1048576,0
2342727,15:47:02.841977,allocate,0x7f0012500000,4000,0x55d0c0a1e230
2342731,15:47:03.000000,allocate,0x7f0012600000,123456789,0x2
2342727,15:47:03.841961,free,0x7f0012400000,1048576,0x2
2342727,15:47:04.100000,allocate,(nil),0,0
2342727,15:47:05.841961,allocate,0x7f0012400000,256,0
2342731,15:47:06.000000,free,0x7f0012600000,123456789,0x2
"""
LOG = HEADER + ROWS
REQUESTS = [
    (2342727, 0, 0x7F0012400000, 1048576, 0, 1_000_000),
    (2342727, 16, 0x7F0012500000, 4000, 0x55D0C0A1E230, None),
    (2342731, 158_039, 0x7F0012600000, 123456789, 2, 3_158_039),
    (2342727, 3_000_000, 0x7F0012400000, 256, 0, None),
]


def resaved(change=list, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(change(row) for row in csv.reader(io.StringIO(LOG)))
    return out.getvalue()


def with_sizes(spell, **dialect):
    return resaved(lambda row: [*row[:4], spell(int(row[4])) if row[4].isdigit() else row[4], row[5]], **dialect)


def log(*rows):
    """Rows of (action, pointer, size), a second apart."""
    return HEADER + "".join(f"7,10:00:{i:02}.000000,{a},{p},{s},0\n" for i, (a, p, s) in enumerate(rows))


class LogCase(Case):
    def import_log(self, content, name="log.csv", **options):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.gpumem("import", name, **options).stderr

    def requests(self):
        return self.query("SELECT thread, time_us, address, size, stream, free_time_us FROM requests ORDER BY event")


class Forms(LogCase):
    def test_each_gives_the_same_requests(self):
        forms = {
            "as written": LOG,
            "packed": gzip.compress(LOG.encode()),
            "CRLF and a BOM": "\ufeff" + resaved(),
            "CR": LOG.replace("\n", "\r"),
            "UTF-16": resaved(delimiter="\t").encode("utf-16"),
            **{name: ("\ufeff" + LOG).encode(name) for name in ("utf-16-be", "utf-32-le", "utf-32-be")},
            "UTF-16 with no mark": LOG.encode("utf-16-le"),
            "UTF-16 with narrow spaces": with_sizes(lambda size: f"{size:,}".replace(",", "\u202f")).encode("utf-16"),
            "UTF-16 with letters that hold a comma's or a line end's byte": resaved(
                lambda row: ["\u010a\u012c\U0001f600" * 300, *row]
            ).encode("utf-16"),
            "UTF-16 packed in two odd halves": b"".join(
                gzip.compress(LOG.encode("utf-16")[half]) for half in (slice(301), slice(301, None))
            ),
            "UTF-16 cut in its last letter": LOG.encode("utf-16")[:-1],
            "a title in Latin-1": ("Größe\n" + LOG).encode("latin-1"),
            "runs of zeros": "\0" * 5000 + LOG + "\0" * 5000,
            "no last line end": LOG.rstrip(),
            "semicolons and decimal commas": resaved(delimiter=";").replace(".", ","),
            "quotes": resaved(quoting=csv.QUOTE_ALL),
            "spaces": LOG.replace(",", " , "),
            "blank rows": LOG.replace("\n", "\n\n  \n,,,,,\n"),
            "titles": 'sep=,\nThe 5" run, by size and time\n\n' + LOG,
            "a code fence": f"```csv\n{LOG}```\n",
            "capitals": LOG.upper(),
            "reversed columns": resaved(lambda row: row[::-1]),
            "more columns": resaved(lambda row: ["", *row, 'a "b", c', ""]),
            "no header": ROWS,
            "a torn first row": "e,0x7f0012000000,64,0\n" + ROWS,
            "thousands commas": with_sizes("{:,}".format),
            "thousands points": with_sizes(lambda size: f"{size:,}".replace(",", "."), delimiter=";"),
            "thousands spaces": with_sizes(lambda size: f"{size:,}".replace(",", "\u00a0")),
            "decimals": with_sizes("{:.2f}".format),
            "exponents": with_sizes("{:.8E}".format),
            "twelve hours": resaved(lambda row: [row[0], re.sub("^15(.*)", r"3\1 PM", row[1]), *row[2:]]),
            "no hours": LOG.replace(",15:", ","),
            "seconds since 1970": LOG.replace(",15:47:", ",16345678"),
        }
        for form, content in forms.items():
            with self.subTest(form):
                self.import_log(content)
                self.assertEqual(self.requests(), REQUESTS)

    def test_the_report(self):
        self.assertIn("the reserved bytes are unknown", self.import_log(LOG, "rmm.dev3.csv"))
        report = self.report("rmm.dev3.csv")
        self.assertEqual((report["requests"], report["peak_requested_bytes"]), (4, 1048576 + 4000 + 123456789))
        self.assertTrue(report["complete"])
        self.assertEqual(self.query("SELECT DISTINCT pool, gpu FROM requests"), [("rmm", 3)])
        self.assertEqual(self.query("SELECT stream FROM allocations JOIN sites ON id = free_site"), [(2,), (2,)])
        self.assertEqual(self.replay("rmm.dev3.csv", "--strategy=caching")["requests"], 4)

    def test_midnights(self):
        times = ["23:59:59.999990", "00:00:00.000010", "23:59:59.999999", "00:00:01.0", "20:00:00", "00:00:00.5"]
        said = self.import_log(HEADER + "".join(f"1,{t},allocate,{i + 1:#x},1,0\n" for i, t in enumerate(times)))
        self.assertNotIn("line", said)
        self.assertEqual([row[1] for row in self.requests()], [0, 20, 20, 1_000_010, 72_000_000_010, 86_400_500_010])

    def test_noon_and_midnight_on_a_clock_of_twelve_hours(self):
        times = ["11:59:59 AM", "12:00:00 PM", "11:59:59 pm", "12:00:01AM"]
        self.import_log(HEADER + "".join(f"1,{t},allocate,{i + 1:#x},1,0\n" for i, t in enumerate(times)))
        self.assertEqual([row[1] / 1e6 for row in self.requests()], [0, 1, 43200, 43202])

    def test_a_log_that_starts_mid_run(self):
        rows = [("allocate", "0x100", 10), ("free", "0x100", 10), ("free", "0x900", 500), ("allocate", "0x900", 7)]
        self.assertIn("line 4: a block from before the log", self.import_log(log(*rows)))
        report = self.report()
        self.assertEqual((report["requests"], report["peak_requested_bytes"]), (2, 510))
        self.assertEqual(self.replay("--strategy=direct")["peak_requested_bytes"], 510)

    def test_only_the_same_size_again_is_a_retry(self):
        failure = [("allocate", "0x100", 90), ("allocate failure", "(nil)", 50)]
        for rest, recovered in (
            ([("free", "0x100", 90), ("allocate", "0x100", 50)], 1),
            ([("allocate", "0x900", 8)], 0),
        ):
            self.import_log(log(*failure, *rest))
            self.assertEqual(self.query("SELECT size, recovered FROM failures"), [(50, recovered)])


class Doubts(LogCase):
    def test_what_is_assumed_is_said_with_its_line(self):
        for content, says in (
            (log(("allocate", "0x100", "1.23457E+08")), "line 2: the size has an exponent"),
            (log(("allocate", "0x100", 10), ("free", "0x100", 256)), "line 3: the free gives another size"),
            (LOG.replace("15:47:05", "14:47:05"), "line 7: the time goes back"),
            (resaved(lambda row: row[:5]), "line 1: the header has no Stream"),
        ):
            self.assertIn(says, self.import_log(content))

    def test_a_killed_job_leaves_part_of_a_row(self):
        row = "2342727,15:47:07.000000,allocate,0x7f0012700000,4096,0x"
        for length in range(1, len(row) + 1, 2):
            self.assertIn("line 9: the last row is cut short", self.import_log(LOG + row[:length]))
            self.assertEqual(self.requests(), REQUESTS)
        self.assertFalse(self.report()["complete"])

    def test_each_is_refused_with_its_line(self):
        block = ("allocate", "0x100", 10)
        freed = ("free", "0x100", 10)
        for content, says in (
            (log(block, block), "line 3: 0x100 is allocated again, with no free since line 2"),
            (log(block, freed, freed), "line 4: 0x100 is freed again, with no allocation since line 3"),
            (log(("allocate", "(nil)", 10)), "line 2: 10 B was allocated at a null pointer"),
            (log(("allocate", "1.39638E+14", 10)), "line 2: Pointer '1.39638E+14': a spreadsheet has rounded it"),
            (log(("allocate", "0x100", "4.000")), "line 2: Size '4.000': its '.' could mark thousands or decimals"),
            (log(("allocate", "0x100", "1,024")), "line 2: it has 7 fields"),
            (log(("allocate", "0x100", "1.5")), "line 2: Size '1.5': it is no whole number"),
            (log(("allocate", "0x100", -1)), "line 2: Size '-1'"),
            (log(("allocate", "0x100", 10**30)), "too large"),
            (log(("allocate", "0x100", 2**56), ("allocate", "0x200", 1)), "line 3: more is live than"),
            (log(("allocate", "0x100", "")), "line 2: it has no Size"),
            (log(("allocate", '"0x100', 1)), "line 2: a quote is not closed"),
            (log(("grow", "0x100", 1)), "line 2: Action 'grow'"),
            (LOG.replace("15:47:05", "25:47:05").replace("\n", "\r\n"), "line 7: Time '25:47:05.841961'"),
            (LOG + LOG, "line 9: a second header"),
            (LOG.replace("Pointer", "Size"), "line 1: the header has two columns named Size"),
            (LOG.replace("Pointer,", ""), "line 1: the header has no Pointer column"),
            (HEADER, "a header and no rows"),
            (LOG + "x" * 70_000, "line 9 is longer than 64 KiB"),
            (LOG + (" " * 60_000 + "\n") * 300, "there has been no row for 16 MiB"),
        ):
            with self.subTest(says):
                self.assertRegex(said := self.import_log(content, status=2), "^gpumem: log.csv: ")
                self.assertIn(says, said)
        self.assertEqual(os.listdir(self.folder), ["log.csv"])


if __name__ == "__main__":
    main()
