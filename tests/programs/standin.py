"""The stand-in libraries, for the small programs that the tests record."""

import ctypes
import os

MIB = 2**20
cuda = ctypes.CDLL("libcuda.so.1")


def call(library, name, *arguments):
    function = getattr(library, name)
    function.restype = ctypes.c_long
    return function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))


def make(name, *arguments, library=cuda):
    """Calls a function whose first parameter takes its result. 0 where it failed."""
    result = ctypes.c_long()
    status = call(library, name, ctypes.byref(result), *arguments) & 0xFFFFFFFF
    return 0 if status else result.value


def words(*values):
    return (ctypes.c_long * len(values))(*(ctypes.addressof(v) if isinstance(v, ctypes.Array) else v for v in values))


def traced(name, number, *parameters, status=0, names={}):  # noqa: B006
    """Shows CUPTI a call that the stand-in lacks, by its id, with a word for each parameter."""
    name, block = names.setdefault(name, name.encode()), words(*parameters)
    call(cuda, "standin_enter", number, name, block)
    call(cuda, "standin_leave", number, name, block, status)


def start(gpu=0):
    cuda.cuInit(0)
    call(cuda, "cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", gpu))


def alloc(size):
    return make("cuMemAlloc_v2", size)


def free(address):
    call(cuda, "cuMemFree_v2", address)


class Torch:
    def __init__(self, layout="NEW_PYTORCH"):
        self.library = ctypes.CDLL(f"{os.environ['STANDIN']}/{layout}/libtorch_cuda.so")

    def __getattr__(self, name):
        return lambda *arguments: call(self.library, f"torch_{name}", *arguments)


def free_bytes():
    return make("cuMemGetInfo_v2", ctypes.byref(ctypes.c_long()))


class Kernel(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("stack", ctypes.c_long),
        ("code", ctypes.c_long),
        ("fault", ctypes.c_long),
        ("size", ctypes.c_long),
    ]

    def launch(self, stream=0, words=()):
        """Its one parameter is these words."""
        self.size = 8 * len(words)
        parameter = (ctypes.c_long * len(words))(*words)
        parameters = ctypes.byref(ctypes.c_long(ctypes.addressof(parameter)))
        return call(cuda, "cuLaunchKernel", ctypes.byref(self), *[0] * 7, stream, parameters, 0)


def handle(name):
    """Finds a library's entry point with dlopen and dlsym, as CuPy does."""
    files = {"cubl": "libcublas.so.13", "cuso": "libcusolver.so.12", "cura": "libcurand.so.10", "nccl": "libnccl.so.2"}
    return make(name, library=ctypes.CDLL(files[name[:4]]))
