"""Times `report` and `tune` on one trace of many GPUs, beside the same events as a trace for each.

usage: many_gpus.py GPUMEM [VERB...]

Each time is the least CPU time of three runs. It exits 1 where one trace takes over 1.5 times as long.
"""

import lzma
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS))

from joined_trace import make_joined_trace  # noqa: E402
from many_traces import copy_as_rank  # noqa: E402

ROUNDS = 3
MOST_RATIO = 1.5
OPTIONS = {"report": [], "tune": ["--device=sim"]}
JOBS = (
    ("32 GPUs at once", "gpt2_capped", 32, True),
    ("1,000 short processes in turn", "leak", 1000, False),
)


def cpu_seconds(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if status not in (0, 1):
        sys.exit(status)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(gpumem: str, *verbs: str) -> int:
    # `tune` keeps all its traces open.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    worst = 0.0
    for title, name, copies, interleaved in JOBS:
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            source, joined = folder / "source.db", folder / "joined.db"
            source.write_bytes(lzma.decompress((TESTS / "data" / "traces" / f"{name}.db.xz").read_bytes()))
            make_joined_trace(source, joined, copies, interleaved)
            separate = [copy_as_rank(str(source), folder, rank) for rank in range(copies)]
            for verb in verbs or OPTIONS:
                one, many = (
                    min(cpu_seconds([gpumem, verb, *OPTIONS[verb], *traces]) for _ in range(ROUNDS))
                    for traces in ([joined], separate)
                )
                print(f"{verb}, {title}: {one:.2f} s as one trace, {many:.2f} s as {copies}: {one / many:.2f} times")
                worst = max(worst, one / many)
    return worst > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
