"""Unusual ways into and out of CuPy's pool."""

import contextlib

import cupy
import numpy


class Counting(cupy.cuda.MemoryHook):
    name, seen = "counting", 0

    def malloc_postprocess(self, **facts):
        self.seen += 1


class OwnPool(cupy.cuda.MemoryPool):
    def malloc(self, size):
        return super().malloc(size + 1)


pool, own = cupy.get_default_memory_pool(), OwnPool()
assert cupy.cuda.get_allocator().__self__ is pool
cupy.empty(0)
with Counting() as hook:
    kept = [pool.malloc(size=1000), pool.malloc(numpy.int64(2000)), own.malloc(2999)]
assert hook.seen == 3
kept[0].mem.free()
del kept[0]
for mistake in ((), ("4",), (-1,), (1, 2)):
    try:
        pool.malloc(*mistake)
    except (TypeError, OverflowError):
        continue
    raise AssertionError(mistake)
with contextlib.suppress(KeyError):
    # The first is freed while the exception is on its way.
    print(pool.malloc(4000), {}["missing"])
own.set_limit(2**20)
try:
    own.malloc(2**21)
except cupy.cuda.memory.OutOfMemoryError:
    print("refused")
