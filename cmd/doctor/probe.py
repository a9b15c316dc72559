"""What `gpumem doctor` runs in the user's Python, which may be as old as 3.6.

With no argument it lists the frameworks, and imports none. With one, that framework allocates on the GPU.
"""

import importlib.util
import os
import platform
import signal
import sys

MIB = 2**20
MOST_SECONDS = 180


def use_torch() -> object:
    import torch

    return torch.empty(MIB, device="cuda")


def use_cupy() -> object:
    import cupy

    return cupy.empty(MIB)


def use_rmm() -> object:
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=8 * MIB)
    return rmm.DeviceBuffer(size=MIB)


def use_jax() -> object:
    # Or it would take most of a GPU that others may be using.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import numpy

    return jax.device_put(numpy.zeros(MIB), jax.devices("gpu")[0]).block_until_ready()


def use_tensorflow() -> object:
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    import tensorflow

    tensorflow.config.set_soft_device_placement(False)
    with tensorflow.device("/GPU:0"):
        return tensorflow.identity(tensorflow.zeros(MIB))


FRAMEWORKS = {"torch": use_torch, "cupy": use_cupy, "rmm": use_rmm, "jax": use_jax, "tensorflow": use_tensorflow}


def version_of(module: str) -> str:
    from importlib import metadata

    for name in (module, module + "-cu13", module + "-cu12", module + "-cuda13x", module + "-cuda12x"):
        for package in metadata.distributions(name=name):
            return package.version
    return "an unknown version"


def list_frameworks() -> None:
    usable = sys.version_info >= (3, 9)
    print("\nfound", "python" if usable else "old-python", platform.python_version(), "at", sys.executable)
    for module in FRAMEWORKS:
        if usable and importlib.util.find_spec(module):
            print("found", module, version_of(module))


def use(module: str) -> None:
    try:
        FRAMEWORKS[module]()
    except Exception as error:
        sys.exit(": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]]))


if __name__ == "__main__":
    signal.alarm(MOST_SECONDS)
    if len(sys.argv) > 1:
        use(sys.argv[1])
    else:
        list_frameworks()
