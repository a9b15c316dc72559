import atexit
import types

import standin

sizes, idle, exiting = {}, [], []
atexit.register(exiting.append, True)


class PooledMemory:
    device_id = 0

    def __init__(self, address, size):
        self.ptr, self.size = address, size

    def free(self):
        if self.ptr:
            idle.append(self.ptr)
        self.ptr = 0

    def __del__(self, exiting=exiting):
        if not exiting:
            self.free()


class MemoryPool:
    limit = 0

    def get_limit(self):
        return self.limit

    def free_all_blocks(self):
        while idle:
            address = idle.pop()
            del sizes[address]
            standin.free(address)

    def malloc(self, size):
        address = next((address for address in idle if sizes.get(address) == size), 0)
        if address:
            idle.remove(address)
        elif 0 < self.limit < sum(sizes.values()) + size:
            raise MemoryError
        address = address or standin.alloc(size) or self.free_all_blocks() or standin.alloc(size)
        if not address:
            raise MemoryError
        sizes[address] = size
        return types.SimpleNamespace(ptr=address, device_id=0, mem=PooledMemory(address, size))
