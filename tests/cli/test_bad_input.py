import contextlib
import gzip
import io
import itertools
import lzma
import os
import pickle
import resource
import signal
import sqlite3
import subprocess
import tarfile

from histories import SnapshotCase, entry, freed, fresh
from support import BUILD, DATA, GIB, GPUMEM, MIB, main
from test_rmm_log import HEADER, LOG


def limit_memory():
    # The sanitizer reserves terabytes of addresses.
    if "GPUMEM_SANITIZER_RUNTIME" not in os.environ:
        resource.setrlimit(resource.RLIMIT_AS, (2 * GIB, 2 * GIB))


def bomb(start, unit, mib, level=1):
    """Members of a gzip file follow each other. At level 1 each unpacks to about 200 times its size."""
    return gzip.compress(start) + gzip.compress(unit * (MIB // len(unit)), level) * mib


def tar(content):
    out, member = io.BytesIO(), tarfile.TarInfo("log.csv")
    member.size = len(content)
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


class Command:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def snapshot(history=(), segments=()):
    return pickle.dumps({"segments": list(segments), "device_traces": [list(history)]})


class Refusals(SnapshotCase):
    def setUp(self):
        super().setUp()
        self.env["TMPDIR"] = str(self.folder)
        self.import_history(fresh(0, 20) + freed(0, 20))
        self.whole = (self.folder / "trace.db").read_bytes()

    def assert_each_refused(self, command, cases):
        """The file's name ends the command."""
        for content, cause in cases:
            with self.subTest(cause, command=command):
                (self.folder / "bad").write_bytes(content)
                done = self.gpumem(*command.split(), "bad", status=2, preexec_fn=limit_memory)
                self.assertRegex(done.stderr, "(^gpumem|no baseline): bad[: ]")
                self.assertIn(cause, done.stderr)
                self.assertEqual(done.stdout, "")
        self.assertCountEqual(os.listdir(self.folder), ["bad", "snapshot.pickle", "trace.db"])
        self.assertEqual((self.folder / "trace.db").read_bytes(), self.whole)

    def altered(self, script):
        path = self.folder / "bad"
        path.write_bytes(self.whole)
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA synchronous = OFF;" + script)
        return path.read_bytes()

    def test_every_verb_refuses_every_kind(self):
        cases = [
            (b"", "is empty"),
            (self.whole[:-4096], "cut short"),
            (b"some text", "not an SQLite file"),
            (self.altered("PRAGMA application_id = 1"), "another program's database"),
            (self.altered("PRAGMA user_version = 99"), "upgrade gpumem"),
            (self.altered("UPDATE allocations SET site = 99"), "'allocations' has an impossible row"),
            (pickle.dumps(Command()), "calls Python code"),
            (b"\x80\x04\x8d" + (2**60).to_bytes(8, "little"), "claims a string"),
            (b"\x80\x04" + b"(" * 100_000, "nests too deeply"),
            (bomb(b"\x80\x04", b"B\xfb\xff\0\0" + bytes(0xFFFB), 4096, level=9), "compression bomb"),
        ]
        commands = [
            "replay",
            "tune",
            "diff trace.db",
            "report trace.db -o /dev/null --baseline",
            "report -o out --format=html",
        ]
        commands += [f"export -o out --format={name}" for name in ("perfetto", "trace")]
        for command in commands:
            self.assert_each_refused(command, cases)

    def test_files_of_other_kinds(self):
        cases = [
            (b"", "is empty"),
            (gzip.compress(b""), "is empty"),
            (b"Thread,Time\n", "not an SQLite file, a pickle or a log"),
            (gzip.compress(bytes(MIB)), "not an SQLite file, a pickle or a log"),
            (b"PK\3\4", "zip archive"),
            (tar(LOG.encode()), "tar archive"),
            (gzip.compress(gzip.compress(self.whole)), "packed twice"),
            (b"\x28\xb5\x2f\xfd\x00\xa8\x09\0\0x", "a window of over 256 MiB"),
            (b'{"segments": []}', "it is JSON;"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ]
        self.assert_each_refused("import", [*cases, (self.whole, "needs no import")])
        self.assert_each_refused("report", cases)
        self.assert_refused("import", "missing", says="cannot read missing: No such file")
        self.assert_refused("replay", ".", says=".: cannot be read: Is a directory")
        self.assert_refused("import", "bad", "-o", "./bad", says="both the input and the trace")

    def test_snapshots(self):
        good = snapshot(fresh(0, 20))
        damaged = bytearray(gzip.compress(good))
        damaged[-6] ^= 1
        segment = {"device": 0, "address": 0, "total_size": 0, "blocks": [{"size": 0, "state": "inactive"}] * 3000}
        cases = [
            (good[:-9], "cut short"),
            (lzma.compress(good)[:-30], "cut short"),
            (damaged, "damaged"),
            (pickle.dumps(Command()), "calls Python code"),
            (pickle.dumps(Command(), 0), "calls Python code"),
            (pickle.dumps({"segments": []}, 0), "protocol 2 or later"),
            (b"\x80\x04\x8d" + (2**60).to_bytes(8, "little"), "claims a string"),
            (b"\x80\x04" + b"(" * 100_000, "nests too deeply"),
            (b"\x80\x04" + b"]" * 100_000 + b"a" * 99_999 + b".", "nests too deeply"),
            (b"\x80\x04j\xff\xff\xff\x7f.", "damaged"),
            (b"\x80\x04]r\xff\xff\xff\x7f.", "damaged"),
            (b"\x80\x04K\x01K\x02a.", "damaged"),
            (b"\x80\x04]\x94h\x00a.", "segments[0]: its 'device'"),
            (pickle.dumps({"weights": 1}), "no PyTorch memory snapshot"),
            (pickle.dumps(fresh(0, 20)), "no PyTorch memory snapshot"),
            (pickle.dumps({"segments": [], "device_traces": fresh(0, 20)}), "no list of devices"),
            (snapshot(segments=[{"device": 0, "address": "x"}]), "segments[0]: its 'address'"),
            (snapshot([*fresh(0, 20), entry("alloc", 0, -1)]), "[0][2]: its 'size'"),
            (snapshot([entry("alloc", 0, 2**44)]), "[0][0]: its 'size'"),
            (snapshot(segments=[segment] * 3000), "over 4,194,304 segments, blocks"),
        ]
        self.assert_each_refused("import", cases)

    def test_compression_bombs(self):
        endless_trace = self.whole[:28] + b"\x7f\xff\xff\xff" + self.whole[32:]
        cases = [
            (lzma.compress(b"\x80\x04" * 20_000_000, preset=0), "over 200 times its size"),
            (bomb(b"\x80\x04]", b"\x94", 4096), "compression bomb"),
            (bomb(endless_trace, b"\0", 4096), "over 100 times its size"),
            (bomb(HEADER.encode(), b"1,0,allocate,0x1,1,0\n1,0,free,0x1,1,0\n", 4096), "over 50 times its size"),
        ]
        self.assert_each_refused("report", cases)

    def test_traces(self):
        def replaced(table, definition):
            return self.altered(f"ALTER TABLE {table} RENAME TO old; {definition}")

        endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
        many = f"{endless} INSERT INTO notes (gap) SELECT 0 FROM n LIMIT 5000"
        cases = [
            (self.whole[:50], "cut short"),
            (self.whole[:-4096], "cut short"),
            (self.altered("PRAGMA application_id = 1"), "another program's database"),
            (self.altered("PRAGMA user_version = 99"), "upgrade gpumem"),
            (
                self.altered("UPDATE stacks SET caller = id; UPDATE sites SET stack = 7"),
                "'sites' has an impossible row",
            ),
            (self.altered("UPDATE pools SET peak_event = -1 << 63"), "'pools' has an impossible row"),
            (self.altered("UPDATE allocations SET address = zeroblob(100000)"), "far too long"),
            (lzma.decompress((DATA / "damaged" / "row_of_gigabytes.db.xz").read_bytes()), "damaged"),
            (self.altered("UPDATE run SET command = zeroblob(17000000)"), "far too long"),
            (self.altered("ALTER TABLE run ADD more AS (hex(id))"), "'run' is missing, or is not as gpumem made it"),
            (replaced("events", "CREATE TABLE events AS SELECT * FROM old"), "'events' is missing, or is not as"),
            (
                replaced("notes", f"CREATE VIEW notes AS {endless} SELECT i id, 1 process, 0 gap, '' text FROM n"),
                "damaged",
            ),
            (replaced("notes", "CREATE VIRTUAL TABLE notes USING fts5(id, process, gap, text)"), "no such module"),
            (
                replaced(
                    "notes",
                    f"CREATE TABLE notes (id INTEGER PRIMARY KEY, process, gap); {many};"
                    f"ALTER TABLE notes ADD text DEFAULT '{'x' * 60000}'",
                ),
                "texts are longer than the file",
            ),
            (
                self.altered("BEGIN;" + "".join(f"CREATE VIEW v{i} AS SELECT 1;" for i in range(4000)) + "COMMIT"),
                "thousands of entries",
            ),
        ]
        self.assert_each_refused("report", cases)
        self.assert_each_refused("replay", [(gzip.compress(content, 1), cause) for content, cause in cases])

    def test_a_users_own_additions_are_never_run(self):
        self.altered(
            "CREATE TABLE mine (a, b AS (a + 1)); CREATE INDEX sizes ON allocations (size); ANALYZE;"
            "CREATE VIEW loads AS SELECT load_extension('evil');"
            "CREATE TRIGGER t AFTER UPDATE ON run BEGIN SELECT load_extension('evil'); END"
        )
        self.assertEqual(self.report("bad")["requests"], 1)

    def test_what_a_trace_names_is_never_loaded(self):
        plugin = str(BUILD / "tests" / "libfailing_heap.so")
        self.altered(
            f"UPDATE pools SET strategy = '{plugin}'; UPDATE sites SET library = '{plugin}';"
            f"INSERT INTO facts (process, kind, name, value) VALUES (1, 'environment', 'LD_PRELOAD', '{plugin}')"
        )
        for command in ("replay", "tune", "report", "report --format=html", "export --format=reproducer"):
            done = self.gpumem(*command.split(), "bad", status=None, env={"LD_DEBUG": "files"})
            self.assertIn(done.returncode, (0, 2), command)
            self.assertIn("file=libc.so", done.stderr)
            self.assertNotIn(f"file={plugin}", done.stderr)

    def test_a_traces_texts_cannot_steer_the_terminal(self):
        self.altered("UPDATE run SET command = 'a\x1b[2J'; INSERT INTO notes (gap, text) VALUES (1, 'b\x1b]0;\x9bc')")
        for verb in ("report", "replay", "tune"):
            done = self.gpumem(verb, "bad")
            self.assertNotRegex(done.stdout + done.stderr, "[\x1b\x9b]")

    def test_a_signal_leaves_nothing(self):
        starts = [b"\x80\x04" * MIB, b'{"traceEvents": [' + b" " * MIB, b"<script>local_files" + b" " * MIB]
        for verb, start in itertools.product(("import", "report"), starts):
            with subprocess.Popen(
                [GPUMEM, verb, "/dev/stdin"], cwd=self.folder, env=self.env, stdin=subprocess.PIPE
            ) as child:
                # More than a pipe holds, so this returns only once the conversion is under way.
                child.stdin.write(start)
                self.assertEqual(len(os.listdir(self.folder)), 3)
                child.terminate()
                self.assertEqual(child.wait(), -signal.SIGTERM)
            self.assertCountEqual(os.listdir(self.folder), ["snapshot.pickle", "trace.db"])


if __name__ == "__main__":
    main()
