"""Steps in as a framework is imported. Every Python process of the command loads this, so it imports little.

An adapter's shim, gpumem_for_NAME.py, is loaded when the first package whose name starts with NAME is. Its SHIMS
maps the names of modules to functions that run them, each in its own way.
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

HERE = os.path.dirname(os.path.abspath(__file__))
PREFIX = "gpumem_for_"
loaded: list[Any] = []


def load_recorder() -> Any:
    import ctypes

    if not loaded:
        # PyDLL keeps the GIL, so that events stay in the order of the pool's own steps.
        loaded.append(ctypes.PyDLL(os.environ["GPUMEM_RECORDER"]))
        loaded[0].gpumem_pool_event.argtypes = [ctypes.c_int] * 3 + [ctypes.c_uint64] * 3
    return loaded[0]


def watch_arrays(module: str, recorder: Any) -> None:
    """Has walks find a framework's arrays, by the class Arrays in this module of its adapter's."""
    if "GPUMEM_NO_LABELS" in os.environ:
        return
    try:
        __import__("gpumem_walk").watch(__import__(module).Arrays, recorder)
    except (AttributeError, ImportError, KeyError) as error:
        recorder.gpumem_warn(
            0, f"some roles and holders are missing: gpumem does not know this release ({error})".encode()
        )


class Finder:
    """Lets the other finders find a module, and hands the running of it to its shim."""

    def __init__(self) -> None:
        self.own = {name[: -len(".py")] for name in os.listdir(HERE) if name.endswith(".py")}
        self.unloaded = {name[len(PREFIX) :] for name in self.own if name.startswith(PREFIX)}
        self.shims: dict[str, Callable[[ModuleType, Callable[[ModuleType], None], Any], None]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self.own and name.startswith("gpumem_"):
            # This folder has left sys.path by now.
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [HERE])
        for package in filter(name.startswith, list(self.unloaded)):
            self.shims.update(__import__(PREFIX + package).SHIMS)
            self.unloaded.discard(package)
        if name not in self.shims or "GPUMEM_RECORDER" not in os.environ:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if loader:
            run = loader.exec_module
            loader.exec_module = lambda module: self.run(module, run)
        return spec

    def run(self, module: ModuleType, run: Callable[[ModuleType], None]) -> None:
        try:
            recorder = load_recorder() if module.__name__ in self.shims else None
        except (ImportError, OSError):
            # This Python has no ctypes, or cannot load the recorder.
            recorder = None
        if recorder:
            self.shims[module.__name__](module, run, recorder)
        else:
            run(module)


def watch_imports() -> None:
    sys.meta_path.insert(0, Finder())
