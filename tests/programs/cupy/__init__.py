"""A stand-in for CuPy: a pool that reuses blocks of just the same size, with CuPy's hooks for each thread."""

import operator
import types

import standin

from cupy.cuda import memory_hook, stream  # noqa: F401

sizes, idle = {}, []


def tell(step, **facts):
    for hook in memory_hook.hooks():
        getattr(hook, step)(device_id=0, **facts)


class Pool:
    limit = 0

    def get_limit(self):
        return self.limit

    def free_all_blocks(self):
        while idle:
            standin.free(idle.pop())


def get_default_memory_pool():
    return Pool()


def grow(size):
    tell("alloc_preprocess", mem_size=size)
    address = standin.alloc(size)
    tell("alloc_postprocess", mem_size=size, mem_ptr=address)
    return address


def empty(size):
    tell("malloc_preprocess", size=size)
    address = next((address for address in idle if sizes[address] == size), 0)
    if address:
        idle.remove(address)
    address = address or grow(size) or Pool().free_all_blocks() or grow(size)
    sizes[address] = size
    tell("malloc_postprocess", size=size, mem_ptr=address)
    return address


def release(address):
    tell("free_preprocess", mem_ptr=address)
    idle.append(address)


class Memory:
    def __init__(self, size):
        self.ptr, self.size = empty(size), size

    def __del__(self):
        if self.ptr:
            release(self.ptr)


class ndarray:
    data, nbytes, shape = (property(operator.attrgetter(name)) for name in ("pointer", "shown", "sizes"))
    dtype = property(lambda self: types.SimpleNamespace(name="uint8"))

    def __init__(self, size, base=None):
        self.pointer, self.shown, self.sizes = None, size, (size,)
        self.pointer = base.pointer if base else types.SimpleNamespace(mem=Memory(size))
        if not self.pointer.mem.ptr:
            raise MemoryError
