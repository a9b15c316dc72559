"""JAX's part in a walk. JAX allocates under locks that its arrays' methods take, so it asks for none but the last."""

from __future__ import annotations

import os

import jax
from gpumem_holders import Framework, Holder, Memory
from jax._src.array import ArrayImpl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def describe(array: Any) -> tuple[Any, str]:
    return array.shape, str(array.dtype)


class Arrays(Framework):
    folder = os.path.dirname(jax.__file__) + "/"
    array_type = ArrayImpl

    def memory_of(self, array: Any) -> tuple[int, int]:
        # The pointer of one that is not ready would be waited for.
        if array.is_deleted() or not array.is_ready() or array.sharding.num_devices != 1:
            return 0, 0
        return array.unsafe_buffer_pointer(), array.nbytes

    def visit_array(self, array: Any, holder: Holder) -> None:
        address, size = self.memory_of(array)
        if address:
            self.search.keep(holder, address, Memory(size, array, describe), size)
