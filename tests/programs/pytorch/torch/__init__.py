"""The names by which a walk finds its way through PyTorch's Python side, over the stand-in libraries.

It has no autograd graph: test_pytorch_releases.py walks real ones.
"""

import contextlib
import operator
import os
import types

import standin

native = standin.Torch(os.environ.get("LAYOUT", "NEW_PYTORCH"))
native.init()
_C = types.SimpleNamespace(DisableTorchFunction=contextlib.nullcontext)
FLOAT32, BFLOAT16 = 6, 15


class TensorBase:
    _cdata, requires_grad, grad, _base, shape = (
        property(operator.attrgetter(name)) for name in ("impl", "trained", "gradient", "whole", "sizes")
    )
    is_leaf, grad_fn, dtype = (property(lambda self, value=value: value) for value in (True, None, "torch.float32"))

    def _is_view(self):
        return False

    def numel(self):
        return self.sizes[0] * self.sizes[1]

    def element_size(self):
        return 4


class Tensor(TensorBase):
    def __init__(self, rows, columns, dtype=FLOAT32, workspace=0, impl=0):
        self.sizes, self.trained, self.gradient, self.impl = (rows, columns), False, None, 0
        self.impl = max(impl or native.tensor(rows, columns, dtype, workspace), 0)
        if not self.impl:
            raise MemoryError

    def __del__(self, free=native.free_tensor):
        if self.impl:
            free(self.impl)


from torch import cuda, nn, optim  # noqa: E402, F401
