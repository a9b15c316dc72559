"""Programs that starve at a full GPU, or only just fit. usage: rescue_jobs.py NAME [ARGUMENT...]

Each imports what it needs, says so, and waits for a line of input before it touches the GPU.
"""

import collections
import importlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

from last_bytes import LEAST_FREE

MIB = 2**20


def await_turn(*names):
    modules = [importlib.import_module(name) for name in names]
    print("ready", flush=True)
    return modules, sys.stdin.readline().split()


def script(modules, *command):
    _, given = await_turn(*modules.split(","))
    sys.argv = [*command, *given]
    runpy.run_path(command[0], run_name="__main__")


def fill_pytorch(torch, left=LEAST_FREE + 9 * MIB):
    torch.empty(torch.cuda.mem_get_info()[0] - left, dtype=torch.uint8, device="cuda")


def fill_cupy(cupy):
    cupy.empty(cupy.cuda.Device().mem_info[0] - LEAST_FREE - 9 * MIB, dtype=cupy.uint8)


def pinned_plan():
    (torch,), _ = await_turn("torch")
    signal = torch.ones(4, 1_000_003, dtype=torch.complex64, device="cuda")
    fill_pytorch(torch)
    spectrum = torch.fft.fft(signal)  # the plan
    print([round(value / 1_000_003, 3) for value in spectrum[:, :2].cpu().abs().flatten().tolist()])


def lazy_nccl():
    (torch, distributed), _ = await_turn("torch", "torch.distributed")
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        values = torch.arange(4.0, device="cuda")
        fill_pytorch(torch)
        distributed.all_reduce(values)  # the collective
        print(values.tolist())
        distributed.destroy_process_group()


def large_stack():
    (cupy,), _ = await_turn("cupy")
    code = """extern "C" __global__ void deep(int *out, int k) {
        volatile int a[4096]; for (int i = 0; i < 4096; i++) a[i] = i * k; *out += a[k]; }"""
    deep, out = cupy.RawKernel(code, "deep"), cupy.asarray([1], dtype=cupy.int32)
    deep.compile()
    fill_cupy(cupy)
    deep((1,), (1,), (out, cupy.int32(3)))  # the launch
    print(out.get()[0])


def new_kernels():
    """Their code soon needs more room than the driver has set aside."""
    (torch,), _ = await_turn("torch")
    x, layers = torch.rand(64, 64, device="cuda"), torch.nn.functional
    for use in (
        lambda x: x.sort()[0],
        lambda x: x.cumsum(0),
        lambda x: x.topk(3)[0],
        torch.unique,
        lambda x: x.softmax(0),
        lambda x: layers.layer_norm(x, (64,)),
        lambda x: layers.scaled_dot_product_attention(*[x.view(1, 1, 64, 64)] * 3),
        torch.median,
        torch.erf,
        torch.nonzero,
        lambda x: layers.max_pool2d(x[None], 2),
    ):
        blocks = []
        for left in 64 * MIB, LEAST_FREE:
            size = (torch.cuda.mem_get_info()[0] - left) // (2 * MIB) * 2 * MIB
            # A smaller block would get a segment of 20 MiB.
            if size >= 12 * MIB:
                blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        blocks.clear()
        torch.testing.assert_close(use(x).cpu(), use(x.cpu()), rtol=1e-3, atol=1e-3)
    print("right")


def two_pools():
    """Each in turn sits idle on the whole GPU."""
    (torch, cupy), _ = await_turn("torch", "cupy")
    fill_pytorch(torch)
    first = int(cupy.ones(2**30, dtype=cupy.int32)[-8:].get().sum())  # CuPy's turn
    fill_cupy(cupy)
    second = torch.ones(2**30, dtype=torch.int32, device="cuda")[-8:].cpu().sum().item()  # PyTorch's turn
    print(first, second)


def greedy_jax():
    """Its share of the GPU leaves less than cuSOLVER needs."""
    (jax, cupy), _ = await_turn("jax", "cupy")
    identity = cupy.eye(64)
    free, total = cupy.cuda.Device().mem_info
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str((free - 96 * MIB) / total)
    _kept = jax.device_put(identity.get()).block_until_ready()
    print(cupy.linalg.eigh(identity)[0].get()[0])


def take(torch, given, left):
    """Fills in so many bytes, or else all but `left`. Gives the size and the tensor."""
    torch.ones(1, dtype=torch.uint8, device="cuda")
    size = int(given[0]) if given else (torch.cuda.mem_get_info()[0] - left) // (2 * MIB) * 2 * MIB
    tensor = torch.ones(size, dtype=torch.uint8, device="cuda")
    assert tensor[-1].item() == 1
    return size, tensor


def fits():
    """It prints its size, which a later run can be given."""
    (torch,), given = await_turn("torch")
    print(take(torch, given, LEAST_FREE + 7 * MIB)[0])


def fits_in_pages():
    """Mapping the whole GPU would take many seconds, so one plain block holds most of it."""
    (torch, cudart), given = await_turn("torch", "cupy_backends.cuda.api.runtime")
    cudart.malloc(torch.cuda.mem_get_info()[1] - 4096 * MIB)
    print(take(torch, given, 64 * MIB)[0])


def fits_as_two():
    """The first leaves the second no room for its context, but for what a reserve would hold."""
    command = [sys.executable, __file__, "fits"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as second:
        importlib.import_module("torch")
        second.stdout.readline()
        (torch,), given = await_turn("torch")
        size, _kept = take(torch, given, 1200 * MIB)
        print(size, second.communicate(" ".join(given[1:]) + "\n")[0].strip())
    sys.exit(second.returncode)


def crowd(rounds=200, workers=16):
    """In each round the cache is filled, and then threads make handles and tensors while another captures."""
    (torch, cublas, numpy), _ = await_turn("torch", "cupy_backends.cuda.libs.cublas", "numpy")
    streams = [torch.cuda.Stream() for _ in range(workers + 1)]
    total, two = torch.zeros(1, device="cuda"), numpy.float32([2])
    start, graphs, handles = threading.Barrier(workers + 1), [], []

    def work(index):
        handle = cublas.create()
        handles.append(handle)
        values = torch.full((MIB,), float(index), device="cuda")
        cublas.setStream(handle, streams[index].cuda_stream)
        cublas.sscal(handle, MIB, two.ctypes.data, values.data_ptr(), 1)
        return "right" if values[-1].item() == 2 * index else "wrong"

    def capture(_):
        before = total.item()
        for _ in range(3):
            graphs.append(torch.cuda.CUDAGraph())
            graphs[-1].capture_begin(capture_error_mode="thread_local")
            for _ in range(20):
                total.add_(1)
            graphs[-1].capture_end()
            graphs[-1].replay()
        return "captured" if total.item() == before + 60 else "wrong"

    def take_part(index):
        start.wait()
        try:
            with torch.cuda.stream(streams[index]):
                return (work if index < workers else capture)(index)
        except torch.OutOfMemoryError:
            # PyTorch keeps its cache while any thread captures.
            return "refused"
        except RuntimeError as error:
            return str(error).splitlines()[0]

    outcomes = collections.Counter()
    _ballast = torch.empty(torch.cuda.mem_get_info()[0] - 3072 * MIB, dtype=torch.uint8, device="cuda")
    with ThreadPoolExecutor(workers + 1) as threads:
        for _ in range(int(rounds)):
            fill_pytorch(torch, min(LEAST_FREE + 21 * MIB, torch.cuda.mem_get_info()[0]))
            outcomes.update(threads.map(take_part, range(workers + 1)))
            graphs.clear()
            while handles:
                cublas.destroy(handles.pop())
            torch.cuda.empty_cache()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
