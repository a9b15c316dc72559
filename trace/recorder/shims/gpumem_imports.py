"""Steps in as a framework is imported. Every Python process of the command loads this, so it imports little."""

from __future__ import annotations

import os
import sys

import gpumem_cupy
import gpumem_jax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def load_recorder() -> Any:
    import ctypes

    # PyDLL keeps the GIL, so that events stay in the order of the pool's own steps.
    recorder = ctypes.PyDLL(os.environ["GPUMEM_RECORDER"])
    recorder.gpumem_pool_event.argtypes = [ctypes.c_int] * 3 + [ctypes.c_uint64] * 3
    return recorder


def run_rmm(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    # In later releases the same name is a package, around the extension.
    if not hasattr(module, "__path__"):
        recorder.gpumem_watch_rmm(os.fsencode(os.path.basename(module.__file__ or "")))


# Each runs its module, in its own way.
SHIMS = {
    "cupy.cuda.memory_hook": gpumem_cupy.run_hooked,
    "jaxlib.xla_client": gpumem_jax.run_hooked,
    "rmm.pylibrmm.memory_resource": run_rmm,
    "rmm.pylibrmm.memory_resource._memory_resource": run_rmm,
}


class Finder:
    """Lets the other finders find a module, and hands the running of it to its shim."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in SHIMS or "GPUMEM_RECORDER" not in os.environ:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if loader:
            run = loader.exec_module
            loader.exec_module = lambda module: (
                SHIMS[name](module, run, load_recorder()) if module.__name__ == name else run(module)
            )
        return spec


def watch_imports() -> None:
    sys.meta_path.insert(0, Finder())
