"""CuPy's part in a walk."""

from __future__ import annotations

import os

import cupy
from gpumem_holders import Framework, Holder, Memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A subclass may override any of these, so they are taken from the base.
pointer_of, bytes_of, shape_of, dtype_of = (
    getattr(cupy.ndarray, name).__get__ for name in ("data", "nbytes", "shape", "dtype")
)


def describe(array: Any) -> tuple[Any, str]:
    return shape_of(array), dtype_of(array).name


class Arrays(Framework):
    folder = os.path.dirname(cupy.__file__) + "/"
    array_type = cupy.ndarray

    def memory_of(self, array: Any) -> tuple[int, int]:
        pointer = pointer_of(array)
        return (pointer.mem.ptr, pointer.mem.size) if pointer is not None else (0, 0)

    def visit_array(self, array: Any, holder: Holder) -> None:
        address, size = self.memory_of(array)
        shown = bytes_of(array)
        if address:
            # The pool rounds each size up.
            self.search.keep(holder, address, Memory(shown if size - shown < 512 else size, array, describe), shown)
