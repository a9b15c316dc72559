"""Adds to PyTorch's adapter what only Python can tell: see gpumem_torch_arrays.py."""

from __future__ import annotations

import os
import sys

import gpumem_imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def watch_bad_fork(cuda: Any, recorder: Any) -> None:
    """PyTorch refuses to start CUDA in such a child, and the driver is never asked."""
    is_bad = getattr(cuda, "_is_in_bad_fork", None)

    def is_in_bad_fork() -> bool:
        bad = bool(is_bad and is_bad())
        if bad and sys._getframe(1).f_code.co_name == "_lazy_init":
            recorder.gpumem_forked_use()
        return bad

    if is_bad and not isinstance(is_bad, type(is_in_bad_fork)):
        cuda._is_in_bad_fork = is_in_bad_fork


def run_watched(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    if "_C" in vars(module):
        gpumem_imports.watch_arrays("gpumem_torch_arrays", recorder)
        os.register_at_fork(after_in_child=lambda: watch_bad_fork(sys.modules.get("torch.cuda"), recorder))


SHIMS = {"torch": run_watched}
