"""What the tests of the page and of the exports share: real traces, and hostile names to put in them."""

import lzma

from support import BUILD, DATA, Case

MARKUP = '</script><!--<script>window.hacked=1</script><img src=x onerror="window.hacked=1">&amp;'
FORMULA = "=cmd|' /C calc'!A0"
ESCAPES = "\x1b]0;title\x07\x1b[31m\r\n"


class OutputCase(Case):
    def unpack(self, name, folder="traces"):
        (self.folder / "trace.db").write_bytes(lzma.decompress((DATA / folder / f"{name}.db.xz").read_bytes()))

    def drop_labels(self):
        self.query("UPDATE allocations SET label = NULL, shape = NULL")
        self.query("UPDATE events SET label = NULL, shape = NULL")
        for table in ("holder_sites", "holders", "walks", "labels", "shapes"):
            self.query(f"DELETE FROM {table}")

    def trim(self):
        """As `record --max-size` would have, to a quarter of its size."""
        self.run_program(BUILD / "tests" / "trim", "trace.db", (self.folder / "trace.db").stat().st_size // 4)

    def make_names_hostile(self):
        self.query("UPDATE frames SET file = ? || file || ?, function = ?", FORMULA, ESCAPES, MARKUP + ESCAPES)
        self.query("UPDATE run SET command = ?", MARKUP + ESCAPES)
        self.query("UPDATE processes SET command = ?, host = ?", MARKUP + ESCAPES, MARKUP)
        self.query("UPDATE gpus SET name = ?", MARKUP)
        self.query("UPDATE events SET text = ? WHERE type = 'work'", '@SUM(1),"x";+1' + MARKUP + ESCAPES)
        self.query("INSERT INTO notes (gap, text) VALUES (0, ?)", MARKUP + ESCAPES)

    def add_phases(self, *phases):
        """Each is a name and two shares of the events, with None for no end. Numbers are spread out to make room."""
        for table in ("allocations", "events"):
            self.query(f"UPDATE {table} SET event = -event")
            self.query(f"UPDATE {table} SET event = -100 * event")
        self.query("UPDATE allocations SET freed_after = 100 * freed_after, completed_after = 100 * completed_after")
        self.query("UPDATE pools SET peak_event = 100 * peak_event")
        self.query("UPDATE run SET last_event = 100 * last_event")
        births = self.query("SELECT event, site, time_us FROM allocations ORDER BY event")
        insert = "INSERT INTO events (event, type, site, time_us, address, text) VALUES (?, ?, ?, ?, ?, ?)"
        for number, (name, begin, end) in enumerate(phases, 1):
            for kind, share, offset in (("phase-begin", begin, number), ("phase-end", end, 99 - number)):
                if share is not None:
                    event, site, time_us = births[int(share * len(births))]
                    self.query(insert, event + offset, kind, site, time_us, number, name)
