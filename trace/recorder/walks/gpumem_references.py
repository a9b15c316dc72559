"""Reads what an object or a frame refers to, without running any of the program's code.

So nothing here uses getattr, isinstance, iter or hash on the program's objects: a class can take over each of those.
"""

from __future__ import annotations

import builtins
import collections
import ctypes
import gc
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    # Each referent comes with the step that leads to it, such as ".name" or "[]".
    Reader = Callable[[Any], Iterable[tuple[str, Any]]]

MOST_NAMED_KEYS = 16
IMMUTABLE_TYPE, HEAP_TYPE, COLLECTED_TYPE = 1 << 8, 1 << 9, 1 << 14

bases_of = vars(type)["__mro__"].__get__
namespace_of = vars(type)["__dict__"].__get__
name_of = vars(type)["__name__"].__get__
flags_of = vars(type)["__flags__"].__get__
dict_offset_of = vars(type)["__dictoffset__"].__get__
globals_of = vars(types.ModuleType)["__dict__"].__get__
# It takes an address, since ctypes would ask an object for its class.
dict_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


def attributes_of(item: object) -> dict[str, Any]:
    found = dict_at(id(item), None) if dict_offset_of(type(item)) else {}
    return {name: value for name, value in list(dict.items(found)) if type(name) is str}


def file_of(names: dict[Any, Any]) -> str:
    """That of the module with these globals."""
    file = names.get("__file__")
    return file if type(file) is str else "<frozen module>"


def is_globals(item: object) -> bool:
    return type(item) is dict and "__builtins__" in item


def variables_of(frame: types.FrameType, recorder: Any) -> list[tuple[str, Any]]:
    code = frame.f_code
    if not code.co_flags & 1:  # it has only globals
        return []
    if sys.version_info >= (3, 13):
        return list(frame.f_locals.items())
    # Here f_locals would leave a copy in the frame, which keeps its tensors alive.
    cells = [name for name in code.co_cellvars if sys.version_info < (3, 11) or name not in code.co_varnames]
    names = [*code.co_varnames, *cells, *code.co_freevars]
    return [(name, recorder.gpumem_variable(id(frame), index, None)) for index, name in enumerate(names)]


def read_attributes(item: object) -> Iterable[tuple[str, Any]]:
    return [("." + name if name.isidentifier() else "[]", value) for name, value in attributes_of(item).items()]


def dict_reader(container: Any) -> Reader:
    def read(item: object) -> Iterator[tuple[str, Any]]:
        # Any other key may be the program's data.
        few = container.__len__(item) <= MOST_NAMED_KEYS
        for key, value in () if is_globals(item) else container.items(item):
            yield f"[{key!r}]" if few and type(key) is str and key.isidentifier() else "[]", value

    return read


def read_function(item: types.FunctionType) -> Iterable[tuple[str, Any]]:
    cells = [("." + name, cell) for name, cell in zip(item.__code__.co_freevars, item.__closure__ or ())]
    return [*cells, (".__defaults__", item.__defaults__)]


def read_referents(item: object) -> Iterable[tuple[str, Any]]:
    return [("", referent) for referent in gc.get_referents(item)]


def element_reader(container: Any) -> Reader:
    return lambda item: (("[]", element) for element in container.__iter__(item))


def slot_reader(name: str, slot: Any) -> Reader:
    def read(item: object) -> Iterable[tuple[str, Any]]:
        try:
            return [("." + name, slot.__get__(item))]
        except AttributeError:
            return []

    return read


def is_written_in_python(kind: type) -> bool:
    return kind is object or flags_of(kind) & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE


def readers_for(kind: type) -> list[Reader]:
    if not flags_of(kind) & COLLECTED_TYPE or issubclass(kind, (type, types.ModuleType, types.CodeType)):
        return []
    if kind is types.FunctionType:
        return [read_function]
    readers: list[Reader] = []
    if dict_offset_of(kind) and kind is not collections.OrderedDict:
        readers.append(read_attributes)
    for base in bases_of(kind):
        names = namespace_of(base) if "__slots__" in namespace_of(base) else {}
        readers += [slot_reader(name, slot) for name, slot in names.items() if type(slot) is types.MemberDescriptorType]
    for container in (dict, vars(builtins).get("frozendict", dict)):  # from Python 3.15
        if issubclass(kind, container):
            return [*readers, dict_reader(container)]
    for container in (list, tuple, set, frozenset, collections.deque):
        if issubclass(kind, container):
            return [*readers, element_reader(container)]
    return readers if all(map(is_written_in_python, bases_of(kind))) else [*readers, read_referents]
