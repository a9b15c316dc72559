"""Builds the Chrome traces that torch.profiler writes, and the pages of PyTorch's viewer."""

import base64
import json

from histories import BASE
from support import MIB

GROWS, RELEASES = ("segment_alloc", "segment_map"), ("segment_free", "segment_unmap")


def memory(time, at_mib, mib, allocated_mib, reserved_mib, name="[memory]", tid=1, device=0):
    args = {
        "Total Reserved": int(reserved_mib * MIB),
        "Total Allocated": int(allocated_mib * MIB),
        "Bytes": int(mib * MIB),
        "Device Id": device,
        "Device Type": 1,
        "Addr": BASE + int(at_mib * MIB),
    }
    return {"ph": "i", "cat": "cpu_instant_event", "name": name, "pid": 7, "tid": tid, "ts": time, "args": args}


def call(name, start, end, tid=1, **args):
    kind = "python_function" if "): " in name else "cpu_op"
    return {"ph": "X", "cat": kind, "name": name, "pid": 7, "tid": tid, "ts": start, "dur": end - start, "args": args}


def chrome(events, **more):
    return json.dumps({"schemaVersion": 1, **more, "traceEvents": events}, indent=1)


def records_of(history):
    """What the profiler would have written beside a snapshot's whole history."""
    allocated = reserved = 0
    for time, entry in enumerate(history):
        action, size = entry["action"], -(-entry["size"] // 512) * 512 / MIB
        reserved += size * ((action in GROWS) - (action in RELEASES))
        change = size * ((action == "alloc") - (action == "free_requested"))
        allocated += change
        if change:
            yield memory(time, (entry["addr"] - BASE) / MIB, change, allocated, reserved)
        elif action == "oom":
            yield memory(time, 0, size, allocated, reserved, name="[OutOfMemory]")


def page(*pickles):
    files = [{"name": "snapshot.pickle", "base64": base64.b64encode(each + b"\0").decode()} for each in pickles]
    return f"<!DOCTYPE html>\n<script>\nconst local_files = {json.dumps(files)}\n</script>\n"
