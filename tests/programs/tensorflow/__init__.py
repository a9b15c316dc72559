"""Stands for TensorFlow."""

import standin

from tensorflow.python.pywrap_tfe import library

NAMES = [b"dense_%d/MatMul" % layer for layer in range(64)]


def start(limit):
    standin.start()
    standin.call(library, "xla_start", limit)


def eager(size):
    return standin.call(library, "xla_take", size, False)


def graph(size):
    return standin.call(library, "run_graph", size)


def model(size, layers, first=0):
    """Runs a graph in which each layer is an operation of its own. None if one fails."""
    outputs = []
    for name in NAMES[first:layers]:
        library.xla_name_operation(name)
        outputs.append(graph(size))
        if not outputs[-1]:
            return None
    return outputs


def drop(address):
    standin.call(library, "xla_give", address)
