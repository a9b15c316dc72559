"""Starts the recorder's RMM adapter once the extension that makes its resources is loaded."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def run_watched(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    # In later releases the same name is a package, around the extension.
    if not hasattr(module, "__path__"):
        recorder.gpumem_watch_rmm(os.fsencode(os.path.basename(module.__file__ or "")))


SHIMS = {
    "rmm.pylibrmm.memory_resource": run_watched,
    "rmm.pylibrmm.memory_resource._memory_resource": run_watched,
}
