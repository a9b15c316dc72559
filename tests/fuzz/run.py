"""Builds the libFuzzer targets in build/fuzz and runs them. Run `make` first: the seeds are made by that build.

With no options this is the short, seeded run of CI. With --seconds, what is learnt is kept for the next run.
An input that fails is left in build/fuzz/TARGET/; pass it to build/fuzz/tests/fuzz_TARGET to see the failure again.
"""

import argparse
import contextlib
import gzip
import json
import lzma
import os
import pickle
import re
import resource
import shlex
import shutil
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "cli")]

from histories import BASE, entry, frames, freed, fresh, oom  # noqa: E402
from profiles import call, chrome, memory, page  # noqa: E402
from support import BUILD, DATA, MIB, ROOT  # noqa: E402
from test_labels import FAIL, LabelsCase  # noqa: E402
from test_rescue import FULL_CACHE, HANDLE, RescueCase  # noqa: E402
from test_rmm_log import LOG, log, with_sizes  # noqa: E402

FUZZ = ROOT / "build" / "fuzz"


def pickle_seeds(scratch):
    stack = frames(("a.py", 1), ("b.cpp", 0), ("torch/nn/modules/conv.py", 3))
    blocks = [
        {"size": MIB, "requested_size": 1000, "state": "active_allocated", "frames": stack},
        {"size": MIB // 2, "state": "active_pending_free", "history": [{"real_size": 5, "frames": stack}]},
        {"size": MIB // 2, "state": "inactive"},
    ]
    segment = {"device": 0, "address": BASE, "total_size": 2 * MIB, "segment_pool_id": (0, 1), "blocks": blocks}
    step = [*fresh(2, 20, frames=stack, time_us=7), *freed(2, 20), entry("segment_free", 2, 20)]
    mapped = [entry("segment_map", 40, 20), entry("alloc", 40, 3), *freed(40, 3), entry("segment_unmap", 40, 20)]
    snapshots = [
        [segment, {**segment, "device": 1, "is_expandable": True, "segment_type": "small"}],
        {"segments": [segment], "device_traces": [step * 2 + oom(50, 20) + freed(0, 1)]},
        {
            "segments": [],
            "device_traces": [[], mapped + oom(80, 900, frames=stack)],
            "allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:32,garbage_collection_threshold:0.5"},
        },
    ]
    plain = [pickle.dumps(snapshot, protocol) for snapshot in snapshots for protocol in (2, 5)]
    skipping = [
        pickle.dumps({"segments": [segment], "device_traces": [[e for e in step * 2 if skipped not in e["action"]]]})
        for skipped in ("requested", "completed", "free_", "segment_free", "segment_alloc")
    ]
    return [*plain, *skipping, plain[3] * 2, gzip.compress(plain[0], mtime=0), lzma.compress(plain[0], preset=0)]


def page_seeds(scratch):
    first, second = pickle_seeds(scratch)[1:4:2]
    others = [lzma.decompress(path.read_bytes())[:300] for path in sorted((DATA / "files").glob("*.xz"))]
    return [page(first).encode(), page(first, second).encode(), page(first).encode("utf-16"), *others]


def profile_seeds(scratch):
    calls = [
        call("a.py(1): f", 0, 9),
        call("torch/nn/x.py(2): g", 1, 4),
        call("aten::mm", 1, 3, **{"Sequence number": 5}),
    ]
    calls.append(call("autograd::engine::evaluate_function: Mm", 4, 6, tid=2, **{"Sequence number": 5}))
    plain = [memory(2, 0, 20, 23, 42), memory(5, 20, -2, 21, 42, tid=2), memory(6, 0, -20, 1, 42)]
    plain += [memory(7, 0, 30, 31, 32), memory(8, 0, 90, 31, 32, name="[OutOfMemory]")]
    paged = [memory(1, 0, 3, 3, 20), memory(2, 3, 30, 33, 40), memory(3, 3, -30, 3, 40), memory(4, 40, 1, 4, 22)]
    unseen = [memory(1, 0, 4, 4, 20), memory(2, 0, 4, 9, 20), memory(3, 8, -2, 7, 40), memory(4, 4, 1, 2, 2, device=1)]
    about = {"deviceProperties": [{"id": 0, "name": "G", "totalGlobalMem": 10**9}], "distributedInfo": {"rank": 1}}
    texts = [chrome(calls + plain, **about), chrome(paged), chrome(unseen), json.dumps(plain)]
    operators = [each for each in calls if each["cat"] == "cpu_op"]
    steps = [{**call(f"ProfilerStep#{n}", 4 * n, 4 * n + 4), "cat": "user_annotation"} for n in (0, 1)]
    texts += [chrome(operators + plain, **about), chrome(steps + operators + plain)]
    return [re.sub(r"\n *", "", text).encode() for text in texts]


def csv_seeds(scratch):
    troubled = log(("free", "0x100", 9), ("allocate failure", "(nil)", "1.5E+9"), ("allocate", "0x100", "1.5E+9"))
    resaved = "\ufefftitle\r\n" + with_sizes("{:,}".format, delimiter=";", quoting=1)
    return [text.encode() for text in (LOG, troubled, resaved, LOG[60:-9])]


def size_seeds(scratch):
    return [b"1.5GiB", b"512 mib", b"4096", b"2TB"]


def fit_seeds(scratch):
    return [bytes([0x11, 0x8D, 3, 9, 0x22, 0x95, 0, 4, 0x01, 0, 0, 0, *more]) for more in ([], [0x33, 0x89, 1, 1, 0])]


@contextlib.contextmanager
def set_up(case):
    """Gives a test's folder and environment."""
    case.setUp()
    yield case
    case.doCleanups()


def trace_seeds(scratch):
    """Real traces with a few of their rows, on small pages. Some are still being recorded."""
    with set_up(LabelsCase()) as case:
        case.record(*case.job(FAIL), status=1)
        labelled = (case.folder / "trace.db").read_bytes()
    with set_up(RescueCase()) as case:
        case.run_job(FULL_CACHE, HANDLE)
        rescued = (case.folder / "trace.db").read_bytes()
    stored = [path for name in ("traces", "labelled") for path in sorted((DATA / name).glob("*.db.xz"))]
    for number, content in enumerate([labelled, rescued, *(lzma.decompress(path.read_bytes()) for path in stored)]):
        copy = scratch / f"{number}.db"
        copy.write_bytes(content)
        with contextlib.closing(sqlite3.connect(copy)) as database:
            for table in ("allocations", "events"):
                large = f"SELECT event FROM {table} ORDER BY size > 1e6 DESC, event DESC LIMIT 20"
                last = f"SELECT event FROM {table} ORDER BY event DESC LIMIT 30"
                database.execute(f"DELETE FROM {table} WHERE event NOT IN ({large}) AND event NOT IN ({last})")
            database.execute("UPDATE run SET finished = ?", [number % 3 > 0])
            (has_labels,) = database.execute("SELECT count(*) FROM sqlite_schema WHERE name = 'labels'").fetchone()
            views = database.execute("SELECT name FROM sqlite_schema WHERE type = 'view'").fetchall()
            database.executescript(
                "".join(f"DROP VIEW {name};" for (name,) in views) + "PRAGMA page_size = 512; VACUUM"
            )
        if copy.stat().st_size <= (100_000 if has_labels else 60_000):
            yield copy.read_bytes()


def leaves_seeds(scratch):
    for rows in (10, 60):
        path = scratch / f"{rows}.db"
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.executescript("PRAGMA page_size = 512; CREATE TABLE t (key INTEGER PRIMARY KEY, a, b, c)")
            database.executemany("INSERT INTO t VALUES (?, ?, ?, NULL)", ((2**n, -(2**n), n) for n in range(rows)))
        yield path.read_bytes()


def spool_seeds(scratch):
    """What programs spool on the stand-in driver. The collector is stopped meanwhile, so that it takes nothing."""
    programs = BUILD / "tests"
    jobs = "; ".join(f"'{programs}'/{job}" for job in ("allocations", "starves_lazy", "churn 1 20"))

    def keep(case, option, jobs):
        script = f"kill -STOP $PPID; {jobs}; cp -r trace.db.spool '{scratch}/kept{option}'; kill -CONT $PPID"
        case.gpumem("record", option, "--", "sh", "-c", script)

    with set_up(LabelsCase()) as case:
        keep(case, "--access", f"{jobs}; {shlex.join(case.job(FAIL))}")
    with set_up(RescueCase()) as case:
        keep(case, "--rescue", shlex.join(case.program(f"{FULL_CACHE}; {HANDLE}")))
    for header in sorted(scratch.glob("kept*/*/header")):
        ends = struct.unpack_from("8xQQ", header.read_bytes())
        names, events = (
            (header.parent / f"{name}.0").read_bytes()[:end] for name, end in zip(("names", "events"), ends)
        )
        # Reading the symbols of real binaries would take most of the time.
        yield struct.pack("H", len(names)) + names.replace(b"/", b"_") + events


# Each target's seeds, the longest input, and how many inputs the short run tries.
TARGETS = {
    "size": (size_seeds, 64, 100_000),
    "csv": (csv_seeds, 2048, 3000),
    "pickle": (pickle_seeds, 4096, 5000),
    "page": (page_seeds, 4096, 1000),
    "profile": (profile_seeds, 4096, 1000),
    "fit": (fit_seeds, 128, 60),
    "trace": (trace_seeds, 131072, 500),
    "leaves": (leaves_seeds, 4096, 5000),
    "spool": (spool_seeds, 131072, 300),
}


def build(names):
    flags = [
        "-DGPUMEM_FUZZ=ON",
        "-DGPUMEM_SANITIZE=ON",
        "-DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link",
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DCMAKE_C_FLAGS_DEBUG=-O1 -gline-tables-only",
    ]
    compilers = {**os.environ, "CC": "clang", "CXX": "clang++"}
    subprocess.run(["cmake", "-S", ROOT, "-B", FUZZ, *flags], env=compilers, check=True, stdout=subprocess.DEVNULL)
    targets = [f"fuzz_{name}" for name in names]
    subprocess.run(
        ["cmake", "--build", FUZZ, f"-j{os.cpu_count()}", "--target", *targets], check=True, stdout=subprocess.DEVNULL
    )


def fuzz(name, seconds):
    make_seeds, longest, runs = TARGETS[name]
    folder = FUZZ / name
    scratch = folder / "scratch"
    corpus = folder / "corpus" if seconds else scratch / "corpus"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(make_seeds(scratch)):
        assert len(seed) <= longest, f"libFuzzer would cut seed {number} short"
        (corpus / f"seed-{number}").write_bytes(seed)
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-seed=1"]
    # `fit` can rightly take seconds, which the sanitizers and a busy host make minutes.
    limits = [f"-max_len={longest}", f"-timeout={900 if name == 'fit' else 60}", "-rss_limit_mb=2048"]
    command = [
        FUZZ / "tests" / f"fuzz_{name}",
        corpus,
        *length,
        *limits,
        "-close_fd_mask=3",
        "-entropic=0",
        f"-artifact_prefix={folder}/",
    ]
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    # Most of an input's time would go to a disk's journal, and to the sanitizer's quarantine and stacks.
    env = {"ASAN_OPTIONS": "quarantine_size_mb=16:malloc_context_size=3", **os.environ}
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else scratch) as place:
        done = subprocess.run(
            command, cwd=place, env=env, stderr=subprocess.PIPE, text=True, errors="replace", check=False
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    if done.returncode:
        print(done.stderr[-8000:], file=sys.stderr)
    tried = int([0, *re.findall(r"^#(\d+)\t", done.stderr, re.MULTILINE)][-1])
    verdict, wall = "FAILED" if done.returncode else "ok", time.monotonic() - start
    print(f"{name}: {verdict}, {tried:,} inputs in {wall:.0f} s ({cpu:.0f} s of CPU)", flush=True)
    return not done.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, help="how long each target runs")
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    options = parser.parse_args()
    build(options.targets)
    sys.exit(not all([fuzz(name, options.seconds) for name in options.targets]))
