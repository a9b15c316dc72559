import functools
import os

_is_in_bad_fork = functools.partial(lambda starter: os.getpid() != starter, os.getpid())


def _lazy_init():
    if _is_in_bad_fork():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
