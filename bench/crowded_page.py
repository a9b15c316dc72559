"""Measures the HTML report on traces with a million live blocks, beside another build of gpumem.

usage: crowded_page.py GPUMEM OTHER_GPUMEM

The second build makes the traces, so it may be the older. It exits 1 where the first takes 512 MiB or more.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from long_traces import MILLION, run

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from long_trace import make_long_trace  # noqa: E402

MOST_MIB = 512
# The events, and whether each segment lies below the last.
TRACES = ((MILLION, False), (MILLION, True), (10 * MILLION, False))


def main(program: str, other: str) -> int:
    most = 0.0
    for events, downward in TRACES:
        with tempfile.TemporaryDirectory() as place:
            trace = Path(place, "trace.db")
            # A child starts with its parent's peak of memory, so another process does this.
            shape = {"weights": MILLION, "downward": downward}
            maker = multiprocessing.Process(target=make_long_trace, args=(other, trace, events), kwargs=shape)
            maker.start()
            maker.join()
            print(f"{events:,} events, with {'falling' if downward else 'rising'} addresses")
            for build, form in ((other, "html"), (program, "html"), (program, "text")):
                cost = run(build, "report", trace, f"--format={form}", "-o", Path(place, "report"))
                print(f"  {build} {form} {cost.cpu_seconds:6.1f} s of CPU {cost.mib:6.0f} MiB", flush=True)
                most = max(most, cost.mib if build == program else 0)
    return most >= MOST_MIB


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
