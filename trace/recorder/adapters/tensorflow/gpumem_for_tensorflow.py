"""Starts the recorder's TensorFlow adapter once its libraries are loaded, which may be long after CUDA started."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def run_watched(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    recorder.gpumem_watch_tensorflow()


SHIMS = {"tensorflow.python.pywrap_tfe": run_watched}
