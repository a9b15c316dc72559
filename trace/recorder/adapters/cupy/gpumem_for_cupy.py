"""Records the requests to CuPy's memory pools."""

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
DESTRUCTOR_IN_TYPE = object.__basicsize__ + 32  # tp_dealloc


def replace_method(kind: Any, name: str, wrap: Any, *helpers: object) -> None:
    """Has pool.c wrap a method, though `kind` refuses assignments."""
    import ctypes
    import gc

    arguments = [ctypes.py_object(each) for each in (kind, vars(kind)[name], *helpers)]
    for each in arguments:
        ctypes.pythonapi.Py_IncRef(each)
    wrap.restype = ctypes.py_object
    (members,) = gc.get_referents(vars(kind))
    members[name] = wrap(*arguments)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def run_wrapped(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    """Wraps the pool's class before CuPy has made a pool."""
    import atexit
    import ctypes

    run(module)
    try:
        pool_type, memory_type = module.MemoryPool, module.memory.PooledMemory
        current_stream, current_device = module.get_current_stream, module.get_device_id
    except AttributeError:
        recorder.gpumem_warn(
            1, b"CuPy's requests are not recorded, only its driver calls: gpumem does not know this CuPy"
        )
        return
    CUPY, LIMIT = recorder.gpumem_framework(b"cupy"), recorder.gpumem_event_type(b"limit")
    limits: dict[int, int] = {}

    def on_miss(pool: Any) -> int:
        """The limit matters only where the cache missed."""
        device: int = current_device()
        limit = pool.get_limit()
        if limit != limits.get(device, 0):
            limits[device] = limit
            recorder.gpumem_pool_event(CUPY, LIMIT, device, 0, limit, 0)
        return device

    replace_method(pool_type, "malloc", recorder.gpumem_cupy_malloc, current_stream, on_miss)
    replace_method(memory_type, "free", recorder.gpumem_cupy_free)
    # A compiled destructor goes past the method.
    if not hasattr(memory_type, "__del__"):
        recorder.gpumem_cupy_watch_destructor(ctypes.c_void_p(id(memory_type) + DESTRUCTOR_IN_TYPE))
    atexit.register(recorder.gpumem_cupy_exiting)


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


SHIMS = {"cupy": run_watched, "cupy.cuda": run_wrapped}
