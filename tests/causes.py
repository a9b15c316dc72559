"""The table of programs with known causes, which the stored traces and new recordings are both held to."""

import csv
import json

from support import MIB, ROOT

# Measured: finetune.py peaks at 11,968 MiB, and at 6,812 MiB with checkpointing.
CHECKPOINTING_SAVES = (11_968 - 6_812) * MIB
FOLDER = ROOT / "tests" / "gpu" / "causes"
with open(FOLDER / "expected.csv") as table:
    ROWS = {row["name"]: row for row in csv.DictReader(table)}


def assert_verdict(case, report, row, more_words):
    """The first warning or error is of the right kind, says the right things, and nothing beneath is against it."""
    loud = [finding for finding in report["findings"] if finding["severity"] != "note"]
    case.assertEqual([finding["kind"] for finding in loud[:1]], row["verdict"].split(), loud)
    case.assertNotIn("fragmentation", [finding["kind"] for finding in loud[1:]])
    said = json.dumps([[finding[key] for key in ("summary", "evidence", "fixes")] for finding in loud[:1]])
    for words in f"{row['says']};{more_words}".lower().split(";"):
        case.assertTrue(any(word in said.lower().replace(",", "") for word in words.split("|")), f"{words}: {said}")
