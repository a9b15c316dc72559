"""Stands for TensorFlow."""

import standin

from tensorflow.python.pywrap_tfe import library


def start(limit):
    standin.start()
    standin.call(library, "xla_start", limit)


def eager(size):
    return standin.call(library, "xla_take", size, False)


def graph(size):
    return standin.call(library, "run_graph", size)


def drop(address):
    standin.call(library, "xla_give", address)
