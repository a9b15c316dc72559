"""Records the requests to CuPy's memory pool, on every thread."""

from __future__ import annotations

import os
import sys

import gpumem_imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

NOT_INITIALIZED = 3  # in both of CUDA's APIs


def make_hook(base: Any, recorder: Any) -> Any:
    serving, growing, event = recorder.gpumem_pool_serving, recorder.gpumem_pool_growing, recorder.gpumem_pool_event
    CUPY = recorder.gpumem_framework(b"cupy")
    ALLOCATE, COMPLETE, FAILURE, LIMIT = map(
        recorder.gpumem_event_type, (b"allocate", b"complete", b"failure", b"limit")
    )
    modules = sys.modules
    limits: dict[int, int] = {}

    def record_limit(device: int) -> None:
        limit = modules["cupy"].get_default_memory_pool().get_limit()
        if limit != limits.get(device, 0):
            limits[device] = limit
            event(CUPY, LIMIT, device, 0, limit, 0)

    class Hook(base):
        name = "gpumem"
        grew = 0

        def malloc_preprocess(self, **_: int) -> None:
            serving(CUPY)

        def alloc_preprocess(self, mem_size: int, **_: int) -> None:
            self.grew = mem_size
            growing(CUPY)

        def alloc_postprocess(self, **_: int) -> None:
            serving(CUPY)

        def malloc_postprocess(self, device_id: int, size: int, mem_ptr: int, **_: int) -> None:
            # The limit matters only where the cache missed.
            grew = self.grew
            if grew or not mem_ptr:
                self.grew = 0
                record_limit(device_id)
            stream = modules["cupy.cuda.stream"].get_current_stream(device_id).ptr
            event(CUPY, ALLOCATE if mem_ptr else FAILURE, device_id, mem_ptr, size, stream)
            if not mem_ptr:
                recorder.gpumem_walk_failed()
            elif grew:
                recorder.gpumem_walk_grown(grew)

        def free_preprocess(self, device_id: int, mem_ptr: int, **_: int) -> None:
            event(CUPY, COMPLETE, device_id, mem_ptr, 0, 0)

    return Hook


def run_hooked(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    """Runs CuPy's hook module so that every thread has our hook.

    CuPy keeps its hooks in a threading.local. Given a subclass of ours, Python calls its __init__ on each
    thread that first touches it, whoever started that thread.
    """
    import threading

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
        recorder.gpumem_warn(
            1, b"CuPy's requests are not recorded, only its driver calls: gpumem does not know this CuPy"
        )


def watch_bad_fork(recorder: Any) -> None:
    """In a child that was forked after CUDA had started, the driver fails before CUPTI hears of the call."""
    for module, name in (("runtime", "CUDARuntimeError"), ("driver", "CUDADriverError")):
        error = getattr(sys.modules.get("cupy_backends.cuda.api." + module), name, None)
        plain = error and vars(error).get("__init__")

        def notice(self: object, status: int, plain: Any = plain) -> None:
            if status == NOT_INITIALIZED:
                recorder.gpumem_forked_use()
            plain(self, status)

        if error and plain:
            error.__init__ = notice


def run_watched(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    gpumem_imports.watch_arrays("gpumem_cupy_arrays", recorder)
    os.register_at_fork(after_in_child=lambda: watch_bad_fork(recorder))


SHIMS = {"cupy": run_watched, "cupy.cuda.memory_hook": run_hooked}
