import threading

state = threading.local()


def hooks():
    return state.__dict__.setdefault("hooks", [])


class MemoryHook:
    def __enter__(self):
        hooks().append(self)
