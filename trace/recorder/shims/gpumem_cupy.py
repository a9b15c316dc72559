"""Records the requests to CuPy's memory pool, on every thread.

Every Python process of the command loads this, so it imports nothing until CuPy does.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HOOK_MODULE = "cupy.cuda.memory_hook"

# From trace/spool.h, trace/event.h and shim_calls.c.
CUPY = 2
ALLOCATE, COMPLETE, FAILURE, LIMIT = 0, 2, 3, 10
SERVING, GROWING = 1, 2


def load_recorder() -> Any:
    import ctypes

    # PyDLL keeps the GIL, so that events stay in the order of the pool's own steps.
    recorder = ctypes.PyDLL(os.environ["GPUMEM_RECORDER"])
    recorder.gpumem_pool_event.argtypes = [ctypes.c_int] * 3 + [ctypes.c_uint64] * 3
    return recorder


def make_hook(base: Any, recorder: Any) -> Any:
    stage, event = recorder.gpumem_pool_stage, recorder.gpumem_pool_event
    modules = sys.modules
    limits: dict[int, int] = {}

    def record_limit(device: int) -> None:
        limit = modules["cupy"].get_default_memory_pool().get_limit()
        if limit != limits.get(device, 0):
            limits[device] = limit
            event(CUPY, LIMIT, device, 0, limit, 0)

    class Hook(base):
        name = "gpumem"
        grew = False

        def malloc_preprocess(self, **_: int) -> None:
            stage(CUPY, SERVING)

        def alloc_preprocess(self, **_: int) -> None:
            self.grew = True
            stage(CUPY, GROWING)

        def alloc_postprocess(self, **_: int) -> None:
            stage(CUPY, SERVING)

        def malloc_postprocess(self, device_id: int, size: int, mem_ptr: int, **_: int) -> None:
            # The limit matters only where the cache missed.
            if self.grew or not mem_ptr:
                self.grew = False
                record_limit(device_id)
            stream = modules["cupy.cuda.stream"].get_current_stream(device_id).ptr
            event(CUPY, ALLOCATE if mem_ptr else FAILURE, device_id, mem_ptr, size, stream)

        def free_preprocess(self, device_id: int, mem_ptr: int, **_: int) -> None:
            event(CUPY, COMPLETE, device_id, mem_ptr, 0, 0)

    return Hook


def run_hooked(module: ModuleType, run: Callable[[ModuleType], None]) -> None:
    """Runs CuPy's hook module so that every thread has our hook.

    CuPy keeps its hooks in a threading.local. Given a subclass of ours, Python calls its __init__ on each
    thread that first touches it, whoever started that thread.
    """
    import threading

    recorder = load_recorder()
    plain = threading.local
    hooks: list[Any] = []
    made: list[object] = []

    class Local(threading.local):
        def __init__(self) -> None:
            made[:] = [self]
            for hook in hooks:
                hook().__enter__()

    threading.local = Local
    try:
        run(module)
    finally:
        threading.local = plain
    if made and hasattr(module, "MemoryHook"):
        hooks.append(make_hook(module.MemoryHook, recorder))
        hooks[0]().__enter__()
    else:
        recorder.gpumem_warn(b"CuPy's requests are not recorded, only its driver calls: gpumem does not know this CuPy")


class Finder:
    """Lets the other finders find CuPy's hook module, and steps in as it is run."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != HOOK_MODULE or "GPUMEM_RECORDER" not in os.environ:
            return None
        import importlib.util

        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        loader: Any = spec and spec.loader
        if loader:
            run = loader.exec_module
            loader.exec_module = lambda module: run_hooked(module, run)
        return spec


def watch_imports() -> None:
    sys.meta_path.insert(0, Finder())
