"""Keeps the garbage collector and the other threads still during a walk, and leaves them as they were."""

from __future__ import annotations

import ctypes
import gc
import os
import sys

SWITCH_SECONDS = 0.1
GENERATION_INTS = 6  # a list's head, a threshold and a count


def find_young_count() -> ctypes.c_int:
    """The count of new objects that starts a collection. Python can read it but not set it."""
    interpreter = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyInterpreterState_Get", ctypes.pythonapi))()
    state = (ctypes.c_int * (4096 if sys.version_info >= (3, 13) else 1024)).from_address(interpreter)
    thresholds = gc.get_threshold()[:2]
    for at in range(0, len(state) - GENERATION_INTS, 2) if all(thresholds) else ():
        # Asking for the count makes an object or two.
        if (state[at], state[at + GENERATION_INTS]) == thresholds and abs(state[at + 1] - gc.get_count()[0]) < 8:
            return ctypes.c_int.from_address(interpreter + (at + 1) * ctypes.sizeof(ctypes.c_int))
    return ctypes.c_int()


class Stillness:
    def __init__(self) -> None:
        self.young_count = find_young_count()
        self.held = False
        os.register_at_fork(after_in_child=self.__exit__)

    def __enter__(self) -> None:
        # An earlier collection would free dead cycles that fill the GPU when the program runs alone.
        self.young, self.collecting = self.young_count.value, gc.isenabled()
        self.interval, self.held = sys.getswitchinterval(), True
        gc.disable()
        # Another thread would drop tensors that the walk then holds.
        sys.setswitchinterval(max(self.interval, SWITCH_SECONDS))

    def __exit__(self, *_: object) -> None:
        if not self.held:
            return
        sys.setswitchinterval(self.interval + 1e-7)  # it is cut to whole microseconds
        self.young_count.value = self.young
        if self.collecting:
            gc.enable()
        self.held = False


stillness = Stillness()
