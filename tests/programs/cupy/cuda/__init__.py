import types

from cupy.cuda.memory import MemoryPool  # noqa: F401


def get_allocator():
    return None


def get_device_id():
    return 0


def get_current_stream(device_id):
    return types.SimpleNamespace(ptr=0)
