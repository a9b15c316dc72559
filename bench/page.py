"""Measures the HTML report and the exports on a long trace: time, memory and size, and the page's speed in Chromium.

usage: bench/page.py [EVENTS [LIVE_BLOCKS [STACKS]]]
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from browser import Browser  # noqa: E402
from long_trace import make_long_trace  # noqa: E402
from support import GPUMEM  # noqa: E402

# Each is done for 40 values of i.
ACTIONS = {
    "pick a moment": "explorer.choose(Math.floor(i * 0.618 % 1 * explorer.view.moments.length))",
    "zoom": "explorer.timeline.zoomBy(i % 20 < 10 ? 1.5 : 1 / 1.5)",
}


def measure(output: Path, *arguments: str) -> None:
    # A forked child starts with its parent's peak, which is therefore kept low: see main.
    process = subprocess.Popen([GPUMEM, *arguments, "-o", str(output)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"gpumem {' '.join(arguments)} failed")
    print(
        f"{' '.join(arguments[::2]):26} {usage.ru_utime + usage.ru_stime:6.1f} s of CPU"
        f" {usage.ru_maxrss / 1024:5.0f} MiB of memory {output.stat().st_size / 1e6:8.1f} MB written"
    )


def busy_ms(browser: Browser) -> float:
    """The CPU time of the page's thread so far, which other work on the machine does not add to."""
    metrics = {metric["name"]: metric["value"] for metric in browser.call("Performance.getMetrics")["metrics"]}
    return float(metrics["ThreadTime"]) * 1000


def drive(page: Path) -> None:
    browser = Browser()
    browser.call("Performance.enable")
    browser.open(page)
    browser.await_frames()
    marks = [busy_ms(browser)]
    print(f"{'open':26} {marks[0]:6.0f} ms of CPU")
    for name, action in ACTIONS.items():
        marks = marks[-1:]
        for i in range(40):
            browser.evaluate(f"(i => {action})({i})")
            browser.await_frames()
            marks.append(busy_ms(browser))
        times = sorted(after - before for before, after in itertools.pairwise(marks))
        print(f"{name:26} {times[len(times) // 2]:6.0f} ms of CPU in the median, {times[-1]:.0f} at worst")
    print(browser.text("#timeline-hint"), *browser.problems)
    browser.close()


def main(events: int = 10_000_000, live: int = 3500, stacks: int = 1000) -> None:
    with tempfile.TemporaryDirectory() as name:
        trace, page, export = (Path(name, file) for file in ("trace.db", "report.html", "export"))
        if not os.fork():
            make_long_trace(GPUMEM, trace, events, weights=live - 1500, stacks=stacks)
            os._exit(0)
        os.wait()
        measure(export, "report", str(trace), "--format=text")
        measure(page, "report", str(trace), "--format=html")
        for form in ("perfetto", "snapshot", "csv", "trace"):
            measure(export, "export", str(trace), f"--format={form}")
        drive(page)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
