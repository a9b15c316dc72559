"""What a release promises, in the form in which it is frozen and compared.

Run as a program, with GPUMEM naming a release's build, this freezes that release in the given folder of tests/data.
"""

import collections
import hashlib
import json
import lzma
import re
import shlex
import sys

from support import DATA, GPUMEM, Case
from test_manual import described, printed, verbs

TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
# Exact figures of a replay, which no better diagnosis changes.
FIGURES = "outcome strategy requests peak_reserved_bytes final_reserved_bytes driver_allocations driver_frees retries"


class ReleaseCase(Case):
    """Commands name tests/data as `data`, and the release's folder in it as `release`."""

    def enter(self, release):
        (self.folder / "data").symlink_to(DATA)
        (self.folder / "release").symlink_to(release)
        self.env["CUDA_VISIBLE_DEVICES"] = ""

    def command(self, line):
        return self.gpumem(*shlex.split(line), status=None)

    def result(self, line):
        done = self.command(line)
        self.assertIn(done.returncode, (0, 1), f"{line}\n{done.stderr}")
        return json.loads(done.stdout)

    def shape(self, lines):
        """The types at each path in these commands' JSON, with `absent` for a key that some objects there lack."""
        types, counts, objects = collections.defaultdict(set), collections.Counter(), collections.Counter()
        parents = {}

        def walk(path, value):
            types[path].add(TYPES.get(type(value), "null"))
            counts[path] += 1
            if isinstance(value, dict):
                objects[path] += 1
                for key, item in value.items():
                    parents[f"{path}.{key}"] = path
                    walk(f"{path}.{key}", item)
            elif isinstance(value, list):
                for item in value:
                    walk(f"{path}[]", item)

        for line in lines:
            walk("$", self.result(line))
        for path, parent in parents.items():
            if counts[path] < objects[parent]:
                types[path].add("absent")
        return {path: " ".join(sorted(types[path])) for path in sorted(types)}

    def build_witness(self):
        self.run_program("cc", "-shared", "-fPIC", "-Irelease/plugin", "release/plugin/witness.c", "-o", "witness.so")

    def witnessed(self, line):
        """A replay's figures, and the calls to the plug-in's busiest pool: a replay may try others briefly."""
        done = self.command(line)
        self.assertIn(done.returncode, (0, 1), done.stderr)
        calls = max(
            (re.findall("^witness: (.*)", life, re.M) for life in done.stderr.split("witness: destroy")), key=len
        )
        return {
            **{key: json.loads(done.stdout)[key] for key in FIGURES.split()},
            "calls": dict(collections.Counter(call.split()[0] for call in calls)),
            "digest": hashlib.sha256("\n".join(calls).encode()).hexdigest()[:16],
        }


def freeze(release):
    """Fills in the answers to the commands that the folder's files list."""

    def update(name, answer):
        path = release / f"{name}.json"
        asked = json.loads(path.read_text())
        path.write_text(json.dumps({key: answer(key, value) for key, value in asked.items()}, indent=1) + "\n")

    def options(verb):
        found = described(re.findall(r"^  (-.*?)(?:  |$)", printed(GPUMEM, verb, "--help"), re.M))
        return sorted(f"{f'-{letter} ' if letter else ''}--{name}{'=' * value}" for name, letter, value in found)

    def save(name, line):
        (release / "baselines" / name).write_bytes(lzma.compress(case.command(line).stdout.encode()))
        return line

    case = ReleaseCase()
    case.setUp()
    case.enter(release)
    case.build_witness()
    (release / "options.json").write_text(json.dumps({verb: options(verb) for verb in verbs()}, indent=1) + "\n")
    update("baselines", save)
    update("statuses", lambda line, _: case.command(line).returncode)
    update("shapes", lambda _, group: {**group, "keys": case.shape(group["commands"])})
    update("diffs", lambda line, _: case.result(line))
    update("plugin", lambda line, _: case.witnessed(line))
    case.doCleanups()


if __name__ == "__main__":
    freeze(DATA / sys.argv[1])
