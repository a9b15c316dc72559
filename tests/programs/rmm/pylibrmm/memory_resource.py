"""Stands for RMM's extension module."""

import ctypes
import os

import standin

__file__ = f"{os.environ['STANDIN']}/{os.environ.get('RMM', 'rmm')}/memory_resource.so"
library = ctypes.CDLL(__file__)


def make(size, arena=False):
    return standin.call(library, "rmm_make", size, arena)


def take(size, stream=0):
    return standin.call(library, "rmm_take", size, stream)


def give(address, size, stream=0):
    standin.call(library, "rmm_give", address, size, stream)
