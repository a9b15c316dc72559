"""Saves the files that PyTorch's own tools write into the current folder, each case with its statistics in NAME.stats.

usage: saved_files.py [NAME...]
"""

import concurrent.futures
import contextlib
import functools
import json
import multiprocessing
import pickle
import sys
from pathlib import Path

import torch
import torch._dynamo  # an optimizer would import it in each case
from torch.cuda._memory_viz import profile_plot, trace_plot
from torch.profiler import profile, schedule, tensorboard_trace_handler

MIB = 2**20
KINDS = ("requested", "allocated", "reserved")


class Job:
    def __init__(self, leaks=False):
        layers = [torch.nn.Linear(1000, 1500), torch.nn.ReLU(), torch.nn.Linear(1500, 1000)]
        self.model = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.leaks, self.kept = leaks, []

    def step(self):
        batch = torch.randn(3000, 1000, device="cuda")
        output = self.model(batch)
        output.sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.leaks:
            self.kept.append(output.detach().repeat(2, 1))

    def run(self, steps, after=lambda: None):
        for _ in range(steps):
            self.step()
            after()


@contextlib.contextmanager
def counted(name):
    """Saves what PyTorch counted meanwhile."""
    torch.cuda.init()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    yield
    stats = torch.cuda.memory_stats()
    figures = {f"{kind}_{when}": stats[f"{kind}_bytes.all.{when}"] for kind in KINDS for when in ("peak", "current")}
    Path(f"{name}.stats").write_text(json.dumps({"requests": stats["allocation.all.allocated"] - before, **figures}))


@contextlib.contextmanager
def profiled(name, ending=".json", **options):
    with profile(profile_memory=True, **options) as profiler, counted(name):
        yield profiler
    profiler.export_chrome_trace(name + ending)


def cap(mib):
    torch.cuda.set_per_process_memory_fraction(mib * MIB / torch.cuda.mem_get_info()[1])


def whole(name):
    with profiled(name, ".json.gz"):
        job = Job()
        job.run(4)


def stacks(name):
    job = Job()
    job.run(2)
    with profiled(name, with_stack=True, record_shapes=True) as profiler:
        job.run(4, profiler.step)


def scheduled(name):
    job = Job(leaks=True)
    save = tensorboard_trace_handler(name, worker_name="worker", use_gzip=True)
    steps = schedule(wait=1, warmup=1, active=6, repeat=1)
    with profile(profile_memory=True, with_stack=True, schedule=steps, on_trace_ready=save) as profiler:
        job.run(2, profiler.step)
        with counted(name):
            job.run(6, profiler.step)


def runs_out(name, leaks=True, **options):
    cap(400)
    job = Job(leaks)
    job.run(1)
    with profiled(name, **options), contextlib.suppress(torch.OutOfMemoryError):
        job.run(30 if leaks else 3)
        torch.empty(350 * MIB, dtype=torch.uint8, device="cuda")


def troubles(job):
    """A block that waits for another stream, and a release of the cache."""
    job.run(2)
    shared = torch.empty(30 * MIB, dtype=torch.uint8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        shared.record_stream(torch.cuda.current_stream())
        torch.empty(30 * MIB, dtype=torch.uint8, device="cuda")
    del shared
    job.run(1)
    torch.cuda.empty_cache()
    job.run(2)


def troubled(name, settings=None):
    if settings:
        torch._C._accelerator_setAllocatorSettings(settings)
    job = Job()
    job.run(1)
    with profiled(name):
        troubles(job)


def threads(name):
    """The profiler sees neither what this other thread makes nor what it frees."""
    job = Job(leaks=True)
    job.run(1)
    with profiled(name), concurrent.futures.ThreadPoolExecutor(1) as other:
        for _ in range(8):
            batch = other.submit(torch.empty, 5 * MIB, device="cuda").result()
            job.step()
            other.submit(job.kept.clear).result()
            del batch


def deep(name, **options):
    """Layers that look alike, and keep more as a step goes on."""
    layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    cap(1000)
    with profiled(name, ".json.gz", **options), contextlib.suppress(torch.OutOfMemoryError):
        for _ in range(3):
            model(torch.randn(16, 256, 256, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()


def fragments(name, **options):
    cap(600)
    kept = []
    with profiled(name, **options), contextlib.suppress(torch.OutOfMemoryError):
        large = [torch.empty(100 * MIB, dtype=torch.uint8, device="cuda") for _ in range(5)]
        while large:
            large.pop()
            kept += [torch.empty(size * MIB, dtype=torch.uint8, device="cuda") for size in (30, 70)]
        del kept[1::2]
        torch.empty(200 * MIB, dtype=torch.uint8, device="cuda")


def plots(name):
    job = Job()
    with profiled(name, with_stack=True, record_shapes=True) as profiler:
        job.run(2)
    Path(f"{name}.html").write_text(profile_plot(profiler))
    profiler.export_memory_timeline(f"{name}.raw.json.gz")


def without_memory(name):
    with profile() as profiler:
        torch.ones(10, device="cuda")
    profiler.export_chrome_trace(f"{name}.json")


def skipping(name, actions):
    cap(400)
    torch.cuda.memory._record_memory_history(stacks="python", skip_actions=actions)
    with counted(name):
        job = Job()
        troubles(job)
        with contextlib.suppress(torch.OutOfMemoryError):
            torch.empty(390 * MIB, dtype=torch.uint8, device="cuda")
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")


def appended(name):
    torch.cuda.memory._record_memory_history(stacks="python")
    with counted(name), open(f"{name}.pickle", "wb") as file:
        job = Job()
        for _ in range(2):
            job.run(2)
            pickle.dump(torch.cuda.memory._snapshot(), file)
    Path(f"{name}.html").write_text(trace_plot(torch.cuda.memory._snapshot()))


SKIPS = ["free_requested", "free_completed", "free_requested+free_completed", "alloc", "segment_alloc"]
SKIPS += ["segment_free", "segment_alloc+segment_free", "oom"]
CASES = {
    "whole": whole,
    "stacks": stacks,
    "scheduled": scheduled,
    "leak": functools.partial(runs_out, with_stack=True),
    "too_large": functools.partial(runs_out, leaks=False),
    "troubled": troubled,
    "expandable": functools.partial(troubled, settings="expandable_segments:True"),
    "leak_no_stacks": runs_out,
    "threads": threads,
    "deep_fails": deep,
    "deep_fails_stacks": functools.partial(deep, with_stack=True),
    "fragments": fragments,
    "plots": plots,
    "without_memory": without_memory,
    "appended": appended,
    **{f"skip-{s}": functools.partial(skipping, actions=s.split("+")) for s in SKIPS},
}


def save(name):
    CASES[name](name)


if __name__ == "__main__":
    # Each case needs an allocator with no past.
    with multiprocessing.get_context("fork").Pool(5, maxtasksperchild=1) as pool:
        pool.map(save, sys.argv[1:] or CASES, chunksize=1)
