"""What was written against a release keeps working. Additions are allowed. See tests/data/README.md."""

import json
import shlex
import tarfile

from released import ReleaseCase
from support import DATA, main
from test_manual import parsed

RELEASE = DATA / "release-0.1.0"


def frozen(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def figures(value, like):
    """The value less its sentences, which may be reworded, and less the keys that `like` does not have."""
    if isinstance(value, dict) and isinstance(like, dict):
        kept = like.keys() & value.keys() - {"summary", "warnings", "notes"}
        return {key: figures(value[key], like[key]) for key in kept}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [figures(*pair) for pair in zip(value, like)]
    return value


class Released(ReleaseCase):
    def setUp(self):
        super().setUp()
        self.enter(RELEASE)

    def test_options(self):
        for verb, options in frozen("options").items():
            today = {f"--{name}{'=' * value}" for name, _, value in parsed(verb)}
            today |= {f"-{letter} --{name}{'=' * value}" for name, letter, value in parsed(verb)}
            self.assertEqual(set(options) - today, set(), verb)

    def test_exit_statuses(self):
        for line, status in frozen("statuses").items():
            with self.subTest(line):
                self.gpumem(*shlex.split(line), status=status)

    def test_json_keys_and_their_types(self):
        for name, group in frozen("shapes").items():
            today = self.shape(group["commands"])
            for path, types in group["keys"].items():
                with self.subTest(name, path=path):
                    self.assertIn(
                        path, today.keys(), "if the output has it in other cases, add a command that shows it"
                    )
                    # What was only ever seen as null has no known type.
                    allowed = {*types.split(), *(set(today[path].split()) - {"absent"} if types == "null" else ())}
                    self.assertLessEqual(set(today[path].split()), allowed)

    def test_saved_baselines_are_read_whole(self):
        for line, result in frozen("diffs").items():
            with self.subTest(line):
                self.assertEqual(figures(self.result(line), result), figures(result, result))

    def test_a_plugin_built_against_its_header(self):
        self.build_witness()
        for line, result in frozen("plugin").items():
            with self.subTest(line):
                self.assertEqual(self.witnessed(line), result)

    def test_a_killed_recording_becomes_a_whole_trace_of_today(self):
        with tarfile.open(RELEASE / "killed.tar.xz") as archive:
            for member in archive:
                if member.isfile():
                    (self.folder / member.name).parent.mkdir(0o700, parents=True, exist_ok=True)
                    (self.folder / member.name).write_bytes(archive.extractfile(member).read())
        self.assertTrue(self.report()["complete"])
        self.assertFalse((self.folder / "trace.db.spool").exists())
        self.gpumem("export", "--format=trace", "recovered.db", "-o", "today.db")
        for sql in (
            "PRAGMA user_version",
            "SELECT m.type, m.name, c.name, c.type FROM sqlite_master m, pragma_table_info(m.name) c",
            "SELECT event, address, size, kind, pool, location, free_event, complete_event FROM lifetimes",
            "SELECT event, size, recovered FROM failures",
        ):
            self.assertCountEqual(self.query(sql), self.query(sql, trace="today.db"))


if __name__ == "__main__":
    main()
