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
    """A MemoryHook with the methods of hook.c."""
    import ctypes
    import itertools

    CUPY, LIMIT = recorder.gpumem_framework(b"cupy"), recorder.gpumem_event_type(b"limit")
    limits: dict[int, int] = {}

    def record_limit(device: int) -> None:
        limit = sys.modules["cupy"].get_default_memory_pool().get_limit()
        if limit != limits.get(device, 0):
            limits[device] = limit
            recorder.gpumem_pool_event(CUPY, LIMIT, device, 0, limit, 0)

    method_at = recorder.gpumem_cupy_method
    method_at.argtypes, method_at.restype = [ctypes.c_size_t, ctypes.py_object], ctypes.py_object
    # The limit matters only where the cache missed.
    methods = itertools.takewhile(bool, (method_at(index, record_limit) for index in itertools.count()))
    return type("Hook", (base,), {"name": "gpumem", **{method.__name__: method for method in methods}})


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


def offer_flush(cupy: Any, recorder: Any) -> None:
    """Lets `record --rescue` release the idle memory of the default pool, and of the one in use."""
    import atexit
    import ctypes

    def release_idle() -> None:
        default = cupy.get_default_memory_pool()
        default.free_all_blocks()
        in_use = getattr(cupy.cuda.get_allocator(), "__self__", None)
        if in_use is not default and isinstance(in_use, type(default)):
            in_use.free_all_blocks()

    pool, flush = recorder.gpumem_framework(b"cupy"), ctypes.CFUNCTYPE(None)(release_idle)
    recorder.gpumem_offer_flush(pool, flush)
    # This also keeps the callback alive.
    atexit.register(lambda kept: recorder.gpumem_offer_flush(pool, None), flush)


def run_watched(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    gpumem_imports.watch_arrays("gpumem_cupy_arrays", recorder)
    if "GPUMEM_RESCUE" in os.environ:
        offer_flush(module, recorder)
    os.register_at_fork(after_in_child=lambda: watch_bad_fork(recorder))


SHIMS = {"cupy": run_watched, "cupy.cuda.memory_hook": run_hooked}
