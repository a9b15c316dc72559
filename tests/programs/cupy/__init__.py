"""A stand-in for CuPy: a pool that reuses blocks of just the same size."""

import contextlib
import operator
import types

from cupy.cuda.memory import MemoryPool as Pool
from cupy.cuda.memory import idle, sizes

unowned = {}


def get_default_memory_pool():
    return Pool()


def empty(size):
    """The address of memory that lives until `release`, or 0."""
    with contextlib.suppress(MemoryError):
        pointer = Pool().malloc(size)
        unowned[pointer.ptr] = pointer
        return pointer.ptr
    return 0


def release(address):
    unowned.pop(address).mem.free()


def split_off(size, address):
    """Serves a request from a part of an idle block."""
    sizes[address] = size
    if address not in idle:
        idle.append(address)
    return empty(size)


class ndarray:
    data, nbytes, shape = (property(operator.attrgetter(name)) for name in ("pointer", "shown", "sizes"))
    dtype = property(lambda self: types.SimpleNamespace(name="uint8"))

    def __init__(self, size, base=None):
        self.pointer, self.shown, self.sizes = None, size, (size,)
        self.pointer = base.pointer if base else Pool().malloc(size)
