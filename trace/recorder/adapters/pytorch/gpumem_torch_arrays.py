"""PyTorch's part in a walk: its tensors and autograd's graph, and the roles that modules and optimizers give."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import types

import gpumem_imports
import gpumem_references as references
import torch
from gpumem_holders import Framework, Holder, Memory, Search
from gpumem_walk import encoded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from gpumem_holders import Visitor

# A subclass may override any of these, so they are taken from the base.
TENSOR = vars(torch.Tensor.__base__)
implementation_of, requires_grad, is_leaf, grad_of, grad_fn_of, base_of, shape_of, dtype_of = (
    TENSOR[name].__get__
    for name in ("_cdata", "requires_grad", "is_leaf", "grad", "grad_fn", "_base", "shape", "dtype")
)
is_view, count_of, element_size_of = TENSOR["_is_view"], TENSOR["numel"], TENSOR["element_size"]
Module, Optimizer, Parameter = torch.nn.Module, torch.optim.Optimizer, torch.nn.Parameter
without_overrides = torch._C.DisableTorchFunction
MODULE_CALL = Module.__call__.__code__
# A model's own tensors go to one holder, however deep they lie. These other lists of them are passed over.
OWN_TENSORS = {"_parameters": ".parameters()", "_buffers": ".buffers()"}
SECOND_LISTS = ("param_groups", "_module_parameters", "modules_buffers", "named_module_buffers")
WRAPPERS = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
KV_CACHE = re.compile(
    r"(?i)past_key_value|\b_?(kv|k|v|key|value)_?caches?\b|\bcache_(k|v)\b|layers\[\]\.(keys|values)$"
)

recorder = gpumem_imports.load_recorder()
for function in (recorder.gpumem_torch_memory, recorder.gpumem_torch_saved_memory):
    function.restype, function.argtypes = ctypes.c_uint64, [ctypes.c_uint64, ctypes.c_void_p]
recorder.gpumem_torch_next_export.restype = ctypes.c_uint64
recorder.gpumem_watch_method(ctypes.py_object(MODULE_CALL))


def describe(tensor: Any) -> tuple[Any, str]:
    return shape_of(tensor), str(dtype_of(tensor)).removeprefix("torch.")


def is_tensor(item: object) -> bool:
    return issubclass(type(item), torch.Tensor)


def entries(table: Any) -> list[tuple[Any, Any]]:
    return list(dict.items(table)) if issubclass(type(table), dict) else []


def tensors_in(item: Any, depth: int) -> Iterator[Any]:
    if is_tensor(item):
        yield item
    elif depth and issubclass(type(item), (dict, list, tuple)):
        for inner in gc.get_referents(item)[:256]:
            yield from tensors_in(inner, depth - 1)


def graph_getters(kind: type) -> dict[str, Any]:
    """Those of a node's attributes that run no hook. Any other class has none."""
    tables = list(map(references.namespace_of, references.bases_of(kind)))
    if not any(type(table.get("next_functions")) is types.GetSetDescriptorType for table in tables):
        return {}
    return {
        name: getter.__get__
        for table in tables
        for name, getter in table.items()
        if type(getter) is types.GetSetDescriptorType
        and (name in ("next_functions", "variable") or name.startswith("_raw_saved_"))
    }


class Arrays(Framework):
    folder = os.path.dirname(torch.__file__) + "/"
    array_type = torch.Tensor

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.modules: dict[int, object] = {}
        self.module_holders: set[Holder] = set()
        self.variables: dict[int, str] = {}  # the last word of each module's holder
        self.optimizers: list[object] = []
        self.loose_parameters: list[object] = []
        self.inputs: list[object] = []
        self.claimed: set[int] = set()
        self.size = ctypes.c_uint64()
        self.size_at = ctypes.addressof(self.size)
        self.guard = without_overrides()
        self.guard.__enter__()

    def close(self) -> None:
        self.guard.__exit__(None, None, None)

    def memory_of(self, array: Any) -> tuple[int, int]:
        return recorder.gpumem_torch_memory(implementation_of(array), self.size_at), self.size.value

    def notice_frame(self, frame: types.FrameType, in_pass: bool) -> bool:
        if frame.f_code is not MODULE_CALL:
            return frame.f_code.co_filename.endswith("/torch/optim/optimizer.py")
        module, *arguments = (value for _, value in references.variables_of(frame, recorder))
        if issubclass(type(module), Module):
            self.modules[id(module)] = module
        if not in_pass:
            self.inputs += [tensor for tensor in tensors_in(arguments, 4) if not requires_grad(tensor)]
        return True

    def visitor_for(self, kind: type) -> Visitor | None:
        if issubclass(kind, Module):
            return self.visit_module
        if issubclass(kind, Optimizer):
            return self.visit_optimizer
        if getters := graph_getters(kind):
            return lambda node, holder: self.visit_node(node, holder, getters)
        return super().visitor_for(kind)

    def visit_array(self, array: Any, holder: Holder) -> None:
        search = self.search
        address, size = self.memory_of(array)
        if address:
            search.keep(holder, address, Memory(size, array, describe), count_of(array) * element_size_of(array))
        if issubclass(type(array), Parameter):
            self.loose_parameters.append(array)
        # Its attributes, which in a wrapper such as DTensor hold the real tensor.
        for referent in gc.get_referents(array):
            if type(referent) is dict or is_tensor(referent):
                search.add(referent, holder)
        if not requires_grad(array):
            return
        # Asking a view for its grad_fn may make a new one.
        whole = base_of(array) if is_view(array) else array
        if is_leaf(whole):
            search.add(grad_of(whole), holder, ".grad")
        else:
            search.add_later(grad_fn_of(whole), holder, ".grad_fn", "graph")

    def visit_node(self, node: object, holder: Holder, getters: dict[str, Any]) -> None:
        search = self.search
        for following, _ in getters["next_functions"](node):
            search.add(following, holder)
        for value in references.attributes_of(node).values():
            search.add(value, holder)
        for name, getter in getters.items():
            if name == "variable":
                search.add(getter(node), holder)
            elif name != "next_functions":
                found = getter(node)
                for saved in found if type(found) is tuple else [found]:
                    if saved is not None and (address := recorder.gpumem_torch_saved_memory(id(saved), self.size_at)):
                        size = self.size.value
                        search.keep(holder, address, Memory(size, None, None), size)

    def outermost_module(self, holder: Holder) -> Holder:
        outermost, shorter = holder, holder.parent
        while shorter:
            outermost = shorter if shorter in self.module_holders else outermost
            shorter = shorter.parent
        return outermost

    def visit_module(self, module: object, holder: Holder) -> None:
        self.modules[id(module)] = module
        self.module_holders.add(holder)
        word = self.search.unshown_steps.get(id(module), holder.name).rpartition(".")[2]
        if word.isidentifier() and word not in ("self", "module") and not holder.in_pass:
            self.variables[id(module)] = word
        for name, value in references.attributes_of(module).items():
            if name in OWN_TENSORS:
                for _, tensor in entries(value):
                    self.search.add(tensor, self.outermost_module(holder), OWN_TENSORS[name])
            # Most of its attributes are empty tables of hooks.
            elif name not in SECOND_LISTS and (not issubclass(type(value), dict) or dict.__len__(value)):
                for key, member in entries(value) if name == "_modules" else [(name, value)]:
                    self.search.add(member, holder, "." + key if type(key) is str and key.isidentifier() else "[]")

    def visit_optimizer(self, optimizer: object, holder: Holder) -> None:
        self.optimizers.append(optimizer)
        for name, value in references.attributes_of(optimizer).items():
            if name not in SECOND_LISTS:
                self.search.add(value, holder, "." + name)

    def claim(self, tensor: object, role: bytes, module: int = 0, name: str = "", lesson: bool = False) -> None:
        if not is_tensor(tensor):
            return
        address = self.memory_of(tensor)[0]
        if address and address not in self.claimed:
            self.claimed.add(address)
            recorder.gpumem_claim(address, role, lesson, module, encoded(name))
        elif not address and type(tensor) is not torch.Tensor:
            for inner in tensors_in(gc.get_referents(tensor), 2):
                if self.memory_of(inner)[0]:
                    self.claim(inner, role, module, name)

    def claim_parameter(self, parameter: Any, module: int = 0, name: str = "") -> None:
        self.claim(parameter, b"parameter", module, name)
        if is_tensor(parameter) and not is_view(parameter) and is_leaf(parameter):
            self.claim(grad_of(parameter), b"gradient", module, name and name + ".grad")

    def module_paths(self) -> Iterator[tuple[object, str, dict[str, Any]]]:
        """Each module with its attributes, under the path that named_modules() of its outermost one gives."""
        attributes: dict[int, dict[str, Any]] = {}
        children: dict[int, list[tuple[str, object]]] = {}
        unread = list(self.modules.values())
        while unread:
            module = unread.pop()
            if id(module) not in attributes:
                attributes[id(module)] = references.attributes_of(module)
                members = entries(attributes[id(module)].get("_modules"))
                children[id(module)] = [(n, m) for n, m in members if type(n) is str and issubclass(type(m), Module)]
                unread += [child for _, child in children[id(module)]]
        inner = {id(child) for members in children.values() for _, child in members}
        stack: list[tuple[object, str]] = []
        taken: set[str] = set()
        # A bare number says nothing, and a second model must not pass for the first. Their variables tell them apart.
        for key in dict.fromkeys(key for key in [*self.variables, *self.modules] if key not in inner):
            members = children[key]
            while len(members) == 1 and members[0][0] in WRAPPERS:
                members = children[id(members[0][1])]
            names = {name for name, _ in members}
            unclear = not names or names & taken or any(map(str.isdigit, names))
            stack.insert(0, (self.modules[key], self.name_of(self.modules[key]) if unclear else ""))
            taken |= names
        while stack:
            module, path = stack.pop()
            if id(module) not in attributes:
                continue
            yield module, path, attributes.pop(id(module))
            for name, child in reversed(children[id(module)]):
                stack.append((child, path if name in WRAPPERS else f"{path}.{name}" if path else name))

    def name_of(self, module: object) -> str:
        return self.variables.get(id(module)) or str(references.name_of(type(module)))

    def claim_modules(self) -> dict[int, tuple[int, str]]:
        """Returns the module and the name of each parameter, by its id."""
        parameters: dict[int, tuple[int, str]] = {}
        for module, path, attributes in self.module_paths():
            kind = references.name_of(type(module))
            number = recorder.gpumem_name_module(id(module), encoded(path or kind), encoded(kind))
            prefix = path + "." if path else ""
            for name, parameter in entries(attributes.get("_parameters")):
                self.claim_parameter(parameter, *parameters.setdefault(id(parameter), (number, prefix + name)))
            for name, buffer in entries(attributes.get("_buffers")):
                self.claim(buffer, b"kv-cache" if KV_CACHE.search(name) else b"buffer", number, prefix + name)
        return parameters

    def claim_optimizer(self, optimizer: object, parameters: dict[int, tuple[int, str]]) -> None:
        attributes = references.attributes_of(optimizer)
        for parameter in tensors_in(attributes.get("param_groups"), 3):
            if requires_grad(parameter):
                self.claim_parameter(parameter)
        for parameter, state in entries(attributes.get("state")):
            module, name = parameters.get(id(parameter), (0, ""))
            for key, value in entries(state):
                named = name and type(key) is str and key.isidentifier()
                for tensor in tensors_in(value, 2):
                    self.claim(tensor, b"optimizer-state", module, f"{name}.{key}" if named else "")

    def claim_holders(self) -> None:
        for holder in self.search.holders.values():
            if not holder.memory or holder.kind not in ("variable", "cycle"):
                continue
            kept = not holder.in_pass and len(holder.memory) > 1 and "[]" in holder.name
            role = b"kv-cache" if KV_CACHE.search(holder.name) else b"other" if kept else None
            for address in holder.memory.keys() - self.claimed if role else ():
                recorder.gpumem_claim(address, role, True, 0, None)
                if role == b"kv-cache":
                    self.claimed.add(address)

    def add_exports(self) -> None:
        cursor = ctypes.c_uint64()
        exported = set(iter(lambda: recorder.gpumem_torch_next_export(ctypes.byref(cursor)), 0))
        for address in exported - self.search.owners.keys():
            recorder.gpumem_held(address, 2**62, None, None)
        if exported:
            recorder.gpumem_holder(b"ipc", b"<exported CUDA IPC handle>", None, None)

    def finish(self) -> None:
        parameters = self.claim_modules()
        for optimizer in self.optimizers:
            self.claim_optimizer(optimizer, parameters)
        for parameter in self.loose_parameters:
            if id(parameter) not in parameters:
                self.claim_parameter(parameter)
        self.claim_holders()
        for tensor in self.inputs:
            self.claim(tensor, b"input", lesson=True)
        self.add_exports()
