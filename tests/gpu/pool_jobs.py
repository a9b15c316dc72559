"""Jobs on RMM, JAX and CuPy. usage: pool_jobs.py NAME [ARGUMENT]. Those that pass print the pool's own figures."""

import json
import os
import random
import sys

MIB = 2**20


def churn(make, count=900, largest=24):
    """Mixed sizes, of which a few dozen are live at once."""
    choice, kept = random.Random(1), []
    for _ in range(count):
        kept.append(make(choice.randrange(1, 2 ** choice.randrange(8, largest + 1)), choice))  # requests
        if len(kept) > 60:
            kept.pop(choice.randrange(60))
    return kept


def say(**figures):
    print(json.dumps(figures), flush=True)


def rmm_churn(resource):
    import rmm
    from rmm.pylibrmm.stream import DEFAULT_STREAM, Stream

    counted = rmm.mr.StatisticsResourceAdaptor(resource)
    rmm.mr.set_current_device_resource(counted)
    streams = [DEFAULT_STREAM, DEFAULT_STREAM, Stream()]
    churn(lambda size, choice: rmm.DeviceBuffer(size=size, stream=choice.choice(streams)), largest=26)
    return {"requests": counted.allocation_counts.total_count, "in_use": counted.allocation_counts.peak_bytes}


def rmm_pool(maximum=None):
    import rmm

    rmm.DeviceBuffer(size=1000)
    rmm.reinitialize(pool_allocator=True, initial_pool_size=32 * MIB, maximum_pool_size=maximum and int(maximum))
    pool = rmm.mr.get_current_device_resource()
    say(**rmm_churn(pool), reserved=pool.pool_size())


def rmm_arena():
    import rmm

    say(**rmm_churn(rmm.mr.ArenaMemoryResource(rmm.mr.CudaMemoryResource(), 2048 * MIB)), reserved=2048 * MIB)


def rmm_logged(path):
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=32 * MIB, logging=True, log_file_name=path)
    figures = rmm_churn(rmm.mr.get_current_device_resource())
    rmm.mr.get_current_device_resource().get_upstream().flush()
    say(**figures)


def rmm_too_large():
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=2**42)  # too large


def rmm_overflows():
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=64 * MIB, maximum_pool_size=64 * MIB)
    return [rmm.DeviceBuffer(size=24 * MIB + 1) for _ in range(3)]  # overflows


def rmm_starves(size=None):
    import cupy
    import rmm
    from rmm.allocators.cupy import rmm_cupy_allocator

    cupy.eye(64)
    size = int(size or (rmm.mr.available_device_memory()[0] - 48 * MIB) // 256 * 256)
    rmm.reinitialize(pool_allocator=True, initial_pool_size=size, maximum_pool_size=size)
    cupy.cuda.set_allocator(rmm_cupy_allocator)
    cupy.linalg.eigh(cupy.eye(64))  # starves


def rmm_serves_pytorch():
    import rmm
    import torch
    from rmm.allocators.torch import rmm_torch_allocator

    rmm.reinitialize(pool_allocator=True, initial_pool_size=512 * MIB)
    torch.cuda.memory.change_current_allocator(rmm_torch_allocator)
    torch.backends.cudnn.benchmark = True
    torch.nn.Conv1d(16, 32, 3).cuda()(torch.randn(8, 16, 128, device="cuda"))  # asks


def cupy_pool():
    import cupy

    pool, peaks = cupy.get_default_memory_pool(), []

    def make(size, choice):
        array = cupy.empty(size, dtype=cupy.uint8)
        peaks.append(pool.used_bytes())
        return array

    churn(make, largest=26)
    say(requests=len(peaks), in_use=max(peaks), reserved=pool.total_bytes())


def jax_pool():
    import jax
    import numpy

    step = jax.jit(lambda x: (x @ x.T).sum() * x)
    square = jax.numpy.ones((512, 1024))

    def make(size, choice):
        step(square).block_until_ready()  # computes
        return jax.device_put(numpy.zeros(size, numpy.uint8)).block_until_ready()

    churn(make, count=400, largest=26)
    figures = jax.devices()[0].memory_stats()
    say(requests=figures["num_allocs"], in_use=figures["peak_bytes_in_use"], reserved=figures["peak_pool_bytes"])


def jax_deep_step():
    """The outputs of one compiled call, all of one size, do not fit beside its inputs."""
    import jax

    count = jax.devices()[0].memory_stats()["bytes_limit"] * 6 // 10 // (32 * MIB)
    layers = jax.jit(lambda x: [jax.numpy.full(8 * MIB, x + i) for i in range(count)])(1.0)
    step = jax.jit(lambda layers: [0.9 * layer for layer in layers])
    for _ in range(5):
        layers = jax.block_until_ready(step(layers))  # a second copy


def jax_overflows():
    import jax

    return [jax.numpy.ones(128 * MIB).block_until_ready() for _ in range(64)]  # too many


def jax_starves_pytorch():
    import jax
    import torch

    jax.numpy.ones(8).block_until_ready()
    torch.empty(torch.cuda.mem_get_info()[1] // 2, dtype=torch.uint8, device="cuda")  # crowded


def pytorch_over_driver(fix=""):
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    import torch

    x = torch.eye(64, device="cuda")
    # The driver's pool grows 32 MiB at a time, so this leaves less than that.
    torch.empty((torch.cuda.mem_get_info()[0] - 4 * MIB) // (32 * MIB) * 32 * MIB, dtype=torch.uint8, device="cuda")
    exec(fix)
    torch.linalg.eigh(x @ x)


def cupy_over_driver(fix=""):
    import cupy

    pool = cupy.cuda.MemoryAsyncPool()
    cupy.cuda.set_allocator(pool.malloc)
    x = cupy.eye(64)
    cupy.empty(cupy.cuda.Device().mem_info[0] - 80 * MIB, dtype=cupy.uint8)
    exec(fix)
    cupy.linalg.eigh(x)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
